"""Prepare: decoding each new image once, into a staging file. A row passes through these modules in turn.

chunking.py       finds the rows to decode, and cuts them into chunks
streams.py        shares a chunk that cannot be cut among several workers
decoding.py       is what a worker does with its portion, by way of the next three
fetching.py       reads the inputs
batch.py          makes their payloads and measures, in memory
staging.py        writes those to a staging file
checks.py         refuses mixed sizes and repeated keys

preparer.py has the settings, and originals.py lets later stages look at a few inputs again.
user_elements.py takes the place of the first four for `WriteDataset`, whose images come from the user's pipeline.
"""
