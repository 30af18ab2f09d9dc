"""From a YAML spec to a Graph, with every error traced to its line and column."""
