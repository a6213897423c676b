"""Correct: applying --relabel and --exclude-from to the images that their lines mean."""
