"""Image files whose labels come from a table."""
