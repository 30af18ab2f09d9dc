"""Writes Plans to disk, and warms their pipelines."""
