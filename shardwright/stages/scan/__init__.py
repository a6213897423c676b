"""Scan: listing a source as rows, without reading a pixel."""
