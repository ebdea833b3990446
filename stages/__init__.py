"""The boosting system, one folder a stage."""
