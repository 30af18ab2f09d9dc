"""Arithmetic on shapes and positions, some of which are known only at run time."""
