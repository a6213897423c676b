"""Datasets as people have them. `recognition` makes a reading, by which one of the `formats` opens a `base.Source`."""
