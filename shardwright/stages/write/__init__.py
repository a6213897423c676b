"""Write: sorting the rows into shards, and writing those."""
