"""Running a graph: the driver, the runners, and a local build's worker processes."""
