"""From decoded pixels to a payload: transforming, resizing and encoding."""
