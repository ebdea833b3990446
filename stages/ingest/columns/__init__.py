"""What a column is for, and what its values mean."""
