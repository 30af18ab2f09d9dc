"""Runs Plans on an adapter. The only package that imports wgpu."""
