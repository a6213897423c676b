"""The formats of the task `boxes`."""
