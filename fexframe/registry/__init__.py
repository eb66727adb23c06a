"""Discovers plugins, loads their classes, and hashes their source."""
