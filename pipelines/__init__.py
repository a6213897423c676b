"""Whole Beam graphs, and the code that runs them."""
