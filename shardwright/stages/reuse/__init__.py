"""Reuse: finding each input among the rows of earlier versions and of killed runs."""
