"""What acts on a verdict for a scheduler."""
