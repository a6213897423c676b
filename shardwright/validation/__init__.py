"""Statistics, checks and reports, as plain functions that need no Beam. Start reading at `verdict.judge`."""
