"""Paper B's study: face recognition with a gallery of simulated expressions."""
