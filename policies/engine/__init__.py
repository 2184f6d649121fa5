"""How a call is judged. Nothing here needs Django, or does any I/O of its own."""
