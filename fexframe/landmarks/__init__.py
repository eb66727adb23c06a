"""Detects landmarks on batches of scans, and trains landmarkers."""
