"""Detects faces at rest, a class that expression classifiers are not trained on."""
