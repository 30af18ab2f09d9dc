"""The compiler's steps. `pipeline.py` runs them in order."""
