import sys

import numpy as np
import pytest

import rankline
from pipelines.config import compose
from pipelines.graph import stage_nodes
from pipelines.runner.plan import plan_run
from stages import training

OWN = """
from stages.core.backend import Backend
from stages.core.types import Cuts, Dataset
from stages.cuts import CutParams, quantile_cuts
from stages.objective import host_objective

def coarse_cuts(data: Dataset, params: CutParams, backend: Backend) -> Cuts:
    return quantile_cuts(data, CutParams(max_bin=3), backend)

@host_objective(ranks=True)
def ordering(margins, targets):
    return margins - targets.labels, margins * 0 + 1
"""
FOLDS = {"pipeline": "cv", "cv.folds": 2, "rounds": 2, "device": "cpu"}


@pytest.fixture(autouse=True)
def _own_parts(tiny, tmp_path, monkeypatch):
    (tmp_path / "wired_parts.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("wired_parts", None)


def test_cross_validation_runs_a_swapped_stage():
    def digests(settings):
        return rankline.run("ltr_ndcg", FOLDS | {"data.train": "tiny.txt"} | settings).summary[
            "model_digests"
        ]

    swapped = digests({"pipeline.nodes.cuts.stage": "wired_parts.coarse_cuts"})
    assert swapped == digests({"cuts.max_bin": 3}) != digests({})


def test_folds_of_streamed_data_are_those_of_data_in_memory():
    held, streamed = (
        rankline.run("ltr_ndcg", FOLDS | {"data.train": "tiny.txt", "memory.device_limit": limit})
        for limit in (None, "2kB")
    )
    assert held.summary["model_digests"] == streamed.summary["model_digests"]


@pytest.mark.parametrize("experiment", ["regression", "classification", "clicks"])
def test_each_shipped_experiment_is_cross_validated(experiment):
    assert rankline.run(experiment, FOLDS).metrics.keys() == {"fold_1", "fold_2", "held_out"}


def test_the_estimators_wire_the_graphs_stages_in_its_order(monkeypatch):
    graph = plan_run(compose(["device=cpu"])).graph
    before = "label_rules statistics encoded relative cuts relative_cuts pages task start"
    before += " valid_start valid_encoded"
    shared = [
        *(graph[name] for name in before.split()),
        *(node for node in graph["boost"].body.values() if "held_back" not in node.reads),
        *(graph[name] for name in ("start_metrics", "added", "ordered", "model")),
        *(node for node in stage_nodes(graph) if node.function is training.no_gain_warning),
    ]
    expected, called = [node.function for node in shared], []
    stages = {node.function for node in stage_nodes(graph)} - {graph["boost"].until.function}
    X, y, lists = np.arange(8.0)[:, None] * [1, 1], np.arange(8) % 2, [4, 4]
    estimator = rankline.Ranker(n_estimators=1, device="cpu", feature_types="cq", relative=True)
    estimator.set_params(target_statistics=True, target_min_categories=2, min_child_weight=0)
    estimator.fit(X, y, group=lists)
    for name, function in vars(training).items():
        if callable(function) and function in stages:

            def spy(*arguments, function=function, **named):
                called.append(function)
                return function(*arguments, **named)

            monkeypatch.setattr(training, name, spy)
    estimator.fit(X, y, group=lists, eval_set=[(X, y)], eval_group=[lists], xgb_model=estimator)
    assert called == expected


def test_an_own_objective_that_ranks_is_treated_as_ranking(tmp_path):
    own = {"objective.name": "wired_parts.ordering", "rounds": 1, "device": "cpu"}
    (tmp_path / "flat.csv").write_text("label,a\n0,1\n1,2\n")
    with pytest.raises(rankline.UserError, match="has no query ids"):
        rankline.run(None, own | {"data.train": "flat.csv"})
    earlier = rankline.run(None, own | {"data.train": "tiny.txt"})
    continued = rankline.run(None, {"data.train": "tiny.txt", "init_model": earlier, "rounds": 1})
    assert len(rankline.load(continued, "cpu").model.forest) == 2
