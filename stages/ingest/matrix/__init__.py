"""Batches of rows, and the matrix that they make: held whole, or read again for each pass."""
