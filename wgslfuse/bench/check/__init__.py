"""Holds Plans to the reference."""
