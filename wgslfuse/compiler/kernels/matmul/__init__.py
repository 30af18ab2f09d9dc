"""Kernels around a matmul or a convolution, in tiles."""
