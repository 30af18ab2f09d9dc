"""From a Graph and a Target to a Plan: fusion, then WGSL."""
