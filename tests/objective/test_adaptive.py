from dataclasses import replace

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.model import model_digest
from stages.model.predict import predict
from stages.objective import ObjectiveParams
from stages.sampling import SamplingParams
from stages.training import Settings, bind_round, prepare, train
from tests.core.ranking.samples import Rows, run
from tests.golden.cases import CASES, digest


@pytest.mark.parametrize(
    "name", ["absolute error", "weighted quantiles", "constrained quantiles", "multiclass"]
)
def test_both_devices_train_the_same_model(cpu, cuda, name):
    case = replace(
        CASES[name], rows=500, features=4, rounds=2, tree=CASES[name].tree | {"max_depth": 3}
    )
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


def test_other_objectives_pay_nothing(cpu):
    data = from_arrays(np.arange(20.0)[:, None], np.arange(20), backend=cpu)
    squared = Settings(2, objective=ObjectiveParams("reg:squarederror"))
    assert not bind_round(data, prepare(data, squared.cuts, cpu), squared, cpu).body["adapt"].steps


@pytest.mark.parametrize(
    "growth", [{}, {"grow_policy": "lossguide", "max_leaves": 20}, {"grow_policy": "symmetric"}]
)
@pytest.mark.parametrize(
    "objective",
    [
        ObjectiveParams("reg:absoluteerror"),
        ObjectiveParams("reg:quantileerror", quantile_alpha=(0.2, 0.9)),
    ],
    ids=["absolute", "quantiles"],
)
def test_refitted_leaves_keep_monotone_constraints(cpu, objective, growth):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 3))
    y = X[:, 0] + np.sin(4 * X[:, 0]) - X[:, 1] + X[:, 2] ** 2 + random.standard_t(2, 500)
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 2, 25)] * 3, indexing="ij"), axis=-1)

    def scores(**settings):
        tree = TreeParams(monotone_constraints=(1, -1), **growth, **settings)
        trained = train(
            from_arrays(X, y, backend=cpu), Settings(15, objective=objective, tree=tree), cpu
        )
        found = predict(trained.model, from_arrays(grid.reshape(-1, 3), backend=cpu), cpu)
        return found.margins.reshape(-1, 25, 25, 25)

    bound = scores()
    assert np.diff(bound, axis=2).max() <= 0 <= np.diff(bound, axis=1).min()
    assert (bound[:, -1] - bound[:, 0]).mean() > 1
    assert np.diff(scores(constrain_refits=False), axis=1).min() < 0


def test_leaves_that_are_in_order_are_not_moved(cpu):
    x = np.arange(200.0)[:, None]
    data, absolute = from_arrays(x, x[:, 0] ** 3, backend=cpu), ObjectiveParams("reg:absoluteerror")
    bound, free = (
        train(data, Settings(1, objective=absolute, tree=TreeParams(**tree)), cpu).model
        for tree in ({"monotone_constraints": (1,)}, {})
    )
    assert len(bound.forest.nodes) > 1
    assert model_digest(bound) == model_digest(free)


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_a_class_label_is_a_whole_number_in_range(backend, label):
    with pytest.raises(UserError, match=r"Row 2 .* whole labels from 0 to 2"):
        Rows(np.zeros(2), np.array([0, label])).task(backend, name="multi:softprob", num_class=3)
