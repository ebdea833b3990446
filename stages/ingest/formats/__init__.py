"""One file of each format as rows: frames for tables, and batches for LibSVM text."""
