"""The engine: typed stages, graphs, the repeat node and the commands. Knows nothing of trees."""
