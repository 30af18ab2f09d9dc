"""From a Graph and a Target to a Plan. Start at `pipeline.py`."""
