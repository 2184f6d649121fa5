"""Visto beside its peers, on one private PostgreSQL with fsync on: `make bench`."""
