"""Checks that need real hardware."""
