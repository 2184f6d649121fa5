"""Mutation tests of the code that decides whether a call runs: `make mutants`."""
