"""Training on several workers, each with its own rows. See conf/cluster/dask.yaml."""

from stages.cluster.devices import open_worker, usual_workers
from stages.cluster.obstacles import obstacle
from stages.cluster.shares import (
    agreed_paging,
    deal_targets,
    deal_train,
    deal_valid,
    merged_cuts,
    survey_train,
    survey_valid,
)

__all__ = [
    "agreed_paging",
    "deal_targets",
    "deal_train",
    "deal_valid",
    "merged_cuts",
    "obstacle",
    "open_worker",
    "survey_train",
    "survey_valid",
    "usual_workers",
]
