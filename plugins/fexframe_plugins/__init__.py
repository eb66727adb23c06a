"""Every method that ships with fexframe: one sub-package and one entry point for each kind."""
