"""Self-contained HTML reports, built from a few kinds of block."""
