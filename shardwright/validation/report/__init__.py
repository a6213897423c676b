"""The files that validation leaves: report.html, statistics.json and the protos for TFDV."""
