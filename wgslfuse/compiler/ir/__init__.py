"""What the passes work on and hand to each other."""
