"""Arrow tables as Beam elements: their coder, maps over them, and exchanges between their partitions."""
