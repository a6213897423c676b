"""Small datasets of known truth, written in each format and varied as people vary them.

`facts` makes the truth, `images`, `boxes`, `masks` and `containers` write it, `cases` chooses by a seed, and `results`
says what Shardwright made of it. Only `results` uses Shardwright's code.
"""
