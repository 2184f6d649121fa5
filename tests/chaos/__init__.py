"""Hosted and external runs, racing operators, and faults: `python -m tests.chaos --help`. All on loopback."""
