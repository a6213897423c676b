"""Stored data of an older format, as today's. Nothing outside this package knows that there were others."""
