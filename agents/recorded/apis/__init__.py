"""One small reader for the messages of each API or framework."""
