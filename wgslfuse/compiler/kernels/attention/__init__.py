"""Attention in one pass, with no stored scores."""
