"""Builds the textured head that the animators pose: skin, eyeballs and mouth interior."""
