"""Kernels around reductions: sums, softmax, norms, and products with few rows."""
