"""The morphometrics study: group statistics of matched faces."""
