"""Builds components from config tables, validates their results, and serialises them."""
