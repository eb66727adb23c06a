"""Implements the MPEG-4 rig, which maps facial animation parameters to vertex positions."""
