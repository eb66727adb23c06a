"""Puts scans in dense correspondence with a template."""
