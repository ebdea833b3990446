"""Plans a resolved config, and runs its graph node by node."""
