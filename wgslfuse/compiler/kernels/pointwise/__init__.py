"""Kernels of elementwise ops and views alone."""
