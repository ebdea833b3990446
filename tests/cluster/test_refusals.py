"""What cannot be distributed is named before any work."""

import pytest

pytest.importorskip("distributed")

from pipelines.config import compose
from pipelines.job import run_pipeline
from stages.core.errors import UserError

OWN_CODE = """
from stages.cuts import CutParams
from stages.evaluation import row_metric
from stages.core.types import Cuts, Dataset

def loss(margins, targets): ...

def cuts(data: Dataset, params: CutParams) -> Cuts: ...

@row_metric(higher_is_better=False)
def spread(margins, targets): ...
"""


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("cluster=dask objective.name=binary:logistic metrics=[auc]", "auc cannot be distributed"),
        ("cluster=dask objective.name=own_parts.loss", "objective.name=own_parts.loss cannot"),
        ("cluster=dask metrics=[own_parts.spread]", "metrics: own_parts.spread cannot"),
        ("cluster=dask pipeline.nodes.cuts.stage=own_parts.cuts", "stage own_parts.cuts cannot"),
        ("cluster=dask pipeline=cv", "pipeline=cv cannot be distributed"),
        ("cluster=dask pipeline=predict", "pipeline=predict cannot be distributed"),
        ("cluster=dask cluster.workers=0", "cluster.workers must be at least 1"),
        ("cluster=dask cluster.timeout=0", "cluster.timeout must be"),
        ("cluster=dask cluster.worker=2", "Did you mean cluster.workers"),
        ("cluster.workers=2", "cluster.workers has no effect without cluster=dask"),
    ],
)
def test_refused_by_name(overrides, message, tmp_path, monkeypatch):
    (tmp_path / "own_parts.py").write_text(OWN_CODE)
    monkeypatch.syspath_prepend(tmp_path)
    home = tmp_path / "runs"
    with pytest.raises(UserError, match=message):
        run_pipeline(compose([f"home={home}", *overrides.split()]))
    assert not home.exists()
