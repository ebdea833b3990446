"""Searches a pipeline's settings in one process, as its `search` section says."""
