"""Where data lies, other than in plain files: object stores, lake tables and scratch folders."""
