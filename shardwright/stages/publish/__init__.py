"""Publish: the manifest, the release entry and the run's result."""
