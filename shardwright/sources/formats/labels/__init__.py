"""Image files whose labels come from tables."""
