from dataclasses import replace

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.objective import ObjectiveParams
from stages.sampling import SamplingParams
from stages.training import Settings, bind_round, prepare, train
from tests.core.ranking.samples import Rows, run
from tests.golden.cases import CASES, digest


@pytest.mark.parametrize("name", ["absolute error", "weighted quantiles", "multiclass"])
def test_both_devices_train_the_same_model(cpu, cuda, name):
    case = replace(CASES[name], rows=500, features=4, rounds=2, tree={"max_depth": 3})
    assert digest(case, cuda) == digest(case, cpu)


def test_a_leaf_is_the_median_residual_of_its_sampled_rows(backend):
    random = np.random.default_rng(0)
    X = random.integers(0, 4, (400, 1)).astype(np.float32)
    y = (3 * X[:, 0] + random.normal(size=400)).astype(np.float32)
    data = from_arrays(X, y, backend=backend)
    settings = Settings(
        objective=ObjectiveParams("reg:absoluteerror"),
        sampling=SamplingParams(subsample=0.5),
        tree=TreeParams(learning_rate=0.5, max_depth=1),
    )
    bound = bind_round(data, prepare(data, settings.cuts, backend), settings, backend)
    outputs = {name: run(stage) for name, stage in bound.body.items()}
    kept = backend.to_host(outputs["sample"].kept)[0] > 0
    root, left, right = backend.to_host(outputs["adapt"].nodes)[0]
    for leaf, rows in (left, X[:, 0] < root["threshold"]), (right, X[:, 0] >= root["threshold"]):
        assert leaf["value"] == pytest.approx(np.median(y[rows & kept] - np.median(y)) / 2)


def test_other_objectives_pay_nothing_and_constraints_get_a_warning(cpu):
    data = from_arrays(np.arange(20.0)[:, None], np.arange(20), backend=cpu)
    settings = Settings(2, tree=TreeParams(monotone_constraints=(1,)))
    squared = replace(settings, objective=ObjectiveParams("reg:squarederror"))
    assert not bind_round(data, prepare(data, settings.cuts, cpu), squared, cpu).body["adapt"].steps
    assert train(data, squared, cpu).warnings == ()
    absolute = replace(settings, objective=ObjectiveParams("reg:absoluteerror"))
    assert "tree.monotone_constraints" in train(data, absolute, cpu).warnings[0]


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_a_class_label_is_a_whole_number_in_range(backend, label):
    with pytest.raises(UserError, match=r"Row 2 .* whole labels from 0 to 2"):
        Rows(np.zeros(2), np.array([0, label])).task(backend, name="multi:softprob", num_class=3)
