"""Checks Plans against the reference, and times them."""
