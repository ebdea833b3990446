"""Where data lies: files, object stores, lake tables and scratch folders."""
