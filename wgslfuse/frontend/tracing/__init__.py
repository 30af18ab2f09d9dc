"""Python functions into Graphs."""
