"""What the driver looks up and decides before the graph is built."""
