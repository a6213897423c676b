"""A dataset's versions: listing, comparing, rolling back, pinning and pruning them. None of it needs Beam."""
