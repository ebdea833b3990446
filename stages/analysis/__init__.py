"""Questions about trained models: comparison, cross-validation and the report."""
