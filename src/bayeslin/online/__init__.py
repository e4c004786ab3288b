"""A posterior that learns one row at a time."""
