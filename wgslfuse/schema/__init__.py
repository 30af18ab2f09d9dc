"""JSON Schemas of the files that people and their programs write or read."""
