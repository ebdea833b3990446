"""The boosting system, one folder a stage.

    ingest → cuts → ellpack → objective → sampling → growth → evaluation

All stand on `core`. `model` and `analysis` hold what is done with the result.
`estimators`, `serving` and `types` hold only names that stored pickles and MLflow models import.
"""
