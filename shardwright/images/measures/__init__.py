"""What is computed from an image's pixels, for validation and for knowing it again."""
