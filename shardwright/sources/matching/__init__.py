"""From a name to an image, and from an image to its split. Every format goes through these rules."""
