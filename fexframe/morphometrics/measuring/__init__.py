"""`measure`: runs measurement plugins on matched scans, and writes tables, maps and pages."""
