"""Builds morphable models from matches, and samples and exports them."""
