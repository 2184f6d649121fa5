"""The clauses that a rule can have: one file each, and one line each in `registry`."""
