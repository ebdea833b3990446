"""Runs some of a graph's nodes on Dask's workers, each of which holds a part of the rows."""
