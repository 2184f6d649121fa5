"""Stored facts put into the reader's language. Everything here returns plain text."""
