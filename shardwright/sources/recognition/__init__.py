"""All guessing about a source. It gives a reading, or questions."""
