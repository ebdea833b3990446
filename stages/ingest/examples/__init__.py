"""Small data sets for the shipped experiments. They need no download."""

from stages.ingest.examples.read import ExampleParams, read_test, read_train, read_valid

__all__ = ["ExampleParams", "read_test", "read_train", "read_valid"]
