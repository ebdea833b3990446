import json

import numpy as np
import pytest

from tests.core.ranking.samples import Rows, binary, some_weights

CASES = [
    ("reg:squarederror", {}),
    ("binary:logistic", {}),
    ("binary:logistic", {"scale_pos_weight": 3.5}),
]


@pytest.mark.parametrize(("name", "options"), CASES)
@pytest.mark.parametrize("weighted", [False, True])
def test_gradients_and_intercept_match_xgboost(cpu, name, options, weighted):
    xgboost = pytest.importorskip("xgboost")
    rows = binary(200)
    rows.weights = some_weights(200) if weighted else None
    wanted = rows.xgboost_gradients(xgboost, objective=name, **options)
    found = rows.gradients(cpu, name=name, **options)
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)

    matrix = xgboost.DMatrix(np.zeros((200, 1)), rows.labels, weight=rows.weights)
    booster = xgboost.train({"objective": name, "nthread": 1, **options}, matrix, 1)
    settings = json.loads(booster.save_config())["learner"]["learner_model_param"]
    (base,) = json.loads(settings["base_score"])
    margin = np.log(base / (1 - base)) if name == "binary:logistic" else base
    assert rows.task(cpu, name=name, **options).intercept == pytest.approx([margin], abs=1e-6)


@pytest.mark.parametrize(("name", "options"), CASES)
def test_both_devices_give_the_same_bits(cpu, cuda, name, options):
    rows = binary()
    rows.weights = some_weights(3000)
    rows.scores[:8] = [0, -0.0, 1e-41, -1e-41, 70, -70, 1e30, -1e30]
    rows.labels[2], rows.weights[8:12] = 1e-42, [0, 1e-41, 1e-29, 1e6]
    found = [
        (rows.gradients(b, name=name, **options), rows.task(b, name=name, **options).intercept)
        for b in (cpu, cuda)
    ]
    for on_cpu, on_cuda in zip(*found, strict=True):
        assert on_cpu.tobytes() == on_cuda.tobytes()


def test_logistic_is_accurate_in_the_tails_and_floors_the_hessian(backend):
    margins = np.linspace(-50, 50, 2001, dtype=np.float32)
    found = Rows(margins, np.zeros(2001)).gradients(backend, name="binary:logistic")
    odds = np.exp(margins.astype(np.float64))
    np.testing.assert_allclose(found[:, 0], odds / (1 + odds), rtol=5e-7)
    np.testing.assert_allclose(found[:, 1], np.maximum(odds / (1 + odds) ** 2, 1e-16), rtol=5e-7)
