"""The Plan, which is buffers, dispatches and WGSL text, and what it is made for and of."""
