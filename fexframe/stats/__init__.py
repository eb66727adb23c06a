"""Statistics over subjects: the bootstrap, permutation tests and verification rates."""
