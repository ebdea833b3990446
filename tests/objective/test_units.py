"""A ranker learns the same order whatever the unit of its labels or row weights."""

from dataclasses import replace

import numpy as np
import pytest

from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.model.predict import predict
from stages.objective import OBJECTIVES, ObjectiveParams
from stages.training import Settings, train
from tests.core.ranking.samples import graded, some_weights

RANKERS = [name for name, objective in OBJECTIVES.items() if objective.ranks]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1000, 3))
WORTH = X[:, 0] * X[:, 1] + X[:, 2]
LABELS = {"grades": np.digitize(WORTH, [0, 1, 2]), "amounts": np.exp(WORTH / 2)}


def order(cpu, name, labels, weights=None):
    data = from_arrays(X, labels, backend=cpu, group=[20] * 50, weights=weights)
    objective = ObjectiveParams(name, ndcg_exp_gain=False)
    model = train(data, Settings(5, objective=objective, tree=TreeParams(reg_lambda=30)), cpu).model
    scores = predict(model, data, cpu).margins[0]
    assert len(set(scores)) > 10
    return scores.argsort(kind="stable").tolist()


@pytest.mark.parametrize("name", RANKERS)
def test_the_unit_of_row_weights_changes_nothing(cpu, name):
    labels, weights = WORTH > 1, some_weights(len(X))
    small, usual, large = (order(cpu, name, labels, weights * 2.0**n) for n in (-20, 0, 20))
    assert small == usual == large


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("name", [name for name in RANKERS if name != "rank:map"])
def test_the_unit_of_labels_changes_nothing(cpu, name, kind):
    tiny, small, usual, large = (order(cpu, name, LABELS[kind] * 2.0**n) for n in (-40, -20, 0, 20))
    assert tiny == small
    assert usual == large
    # QueryRMSE keeps labels of an ordinary size as they are, so amounts round differently there.
    assert small == usual or (name, kind) == ("rank:query_rmse", "amounts")


def test_small_labels_under_exponential_gain_are_not_lost_in_xendcgs_noise(cpu):
    rows = graded()
    small = replace(rows, labels=rows.labels / 1e4).gradients(cpu, name="rank:xendcg")
    linear = rows.gradients(cpu, name="rank:xendcg", ndcg_exp_gain=False)
    np.testing.assert_allclose(small, linear, atol=1e-3)


@pytest.mark.parametrize("name", ["rank:yetirank", "rank:query_rmse", "rank:xendcg"])
@pytest.mark.parametrize("lowest", [0, 20])
def test_whole_grades_are_taken_as_they_are(cpu, name, lowest):
    rows = graded()
    rows.labels += lowest
    plain = rows.gradients(cpu, name=name, rescale=False)
    assert rows.gradients(cpu, name=name).tobytes() == plain.tobytes()


def test_both_devices_find_the_same_units(cpu, cuda):
    rows = graded((5, 0, 70))
    rows.labels *= some_weights(75) / 1000
    rows.weights = some_weights(75) * 77 * (np.arange(75) > 3)
    found = rows.gradients(cpu, name="rank:yetirank")
    assert rows.gradients(cuda, name="rank:yetirank").tobytes() == found.tobytes()
