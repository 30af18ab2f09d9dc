"""From what users write, a spec or a Python function, to a Graph and its input arrays."""
