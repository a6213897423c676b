"""Statistics, checks and reports, as plain functions. None of them needs Beam."""
