"""A file a format. Each reads a source by a given reading, checks every file against that, and guesses nothing."""
