"""The plan: pure functions from rows to rows, which decide duplicates, splits, labels, balance and order."""
