"""Where the MLflow models of the first release look for their loader."""
