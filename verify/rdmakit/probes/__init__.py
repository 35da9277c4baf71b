"""Moves data and reports what happened. Judges nothing."""
