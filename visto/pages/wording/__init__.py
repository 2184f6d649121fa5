"""Stored facts put into the reader's language."""
