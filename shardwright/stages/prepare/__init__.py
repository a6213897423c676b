"""Prepare: decoding each new image once, into a staging file."""
