"""Times Plans against each other."""
