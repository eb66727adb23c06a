"""Generates the built-in head's topology and initial shape; see docs/head.md."""
