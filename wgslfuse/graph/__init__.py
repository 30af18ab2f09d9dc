"""The computation, as ops on values, and what each op means."""
