"""From a file's bytes to upright pixels, with a module for each format."""
