"""Reads the machine, or a captured tree of it. Judges nothing."""
