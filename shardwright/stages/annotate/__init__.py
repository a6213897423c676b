"""Annotate: putting each annotation on its prepared image."""
