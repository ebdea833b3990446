"""A source as one table, and the plans on it: `data.sql`, `data.filter` and the splits."""
