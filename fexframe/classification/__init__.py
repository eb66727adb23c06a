"""Cross-validates expression classifiers, and stores and applies trained pipelines."""
