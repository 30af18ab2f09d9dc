"""A user's own WGSL as a Plan, once it is known to agree with the spec."""
