"""Recognising the images of earlier versions among this build's, whatever their keys, formats and sizes.

A `seeker` is a row that is not simply what the current version has under its key. It goes through three steps:

- `candidates` finds the remembered images that share its content, its pixels or its name, or that look like it;
- `claims` learns of each of those whether it is still in the source, or has just been replaced;
- `decision` says which one the seeker is. That gives it a split, and marks it if it must stay out of train.
"""
