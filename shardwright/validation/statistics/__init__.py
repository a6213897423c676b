"""Measuring a build: each partition gives a Summary, and the merged one becomes statistics.json."""
