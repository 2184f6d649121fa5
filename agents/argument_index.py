"""Migrations import these from here."""

from agents.history.argument_index import keys, keys_of

__all__ = ["keys", "keys_of"]
