"""`shardwright validate`: find the target's files, scan each, compare their keys, and conclude."""
