"""Validate: running the checks of validation/ on a build's rows."""
