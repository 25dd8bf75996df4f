"""Triggers at work: plain Python, with no I/O and no clock of its own."""
