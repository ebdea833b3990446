"""Rows on which Rankline and XGBoost grow the same trees, as every value has a bin of its own."""

import numpy as np
import xgboost

import rankline

_RNG = np.random.default_rng(0)
X = _RNG.integers(12, size=(600, 4)).astype("f4")
X[_RNG.random(X.shape) < 0.05] = np.nan
_KNOWN = np.nan_to_num(X, nan=3)
SIGNAL = (_KNOWN[:, 0] - _KNOWN[:, 1] + (_KNOWN[:, 2] > 6) * 3) / 4 + _RNG.normal(size=600)
GRADES = np.digitize(SIGNAL, [0, 1.5])
QID = np.arange(600) // 10
WEIGHTS = _RNG.uniform(0.5, 2, 600).astype("f4")
TRAIN, VALID = slice(400), slice(400, None)
SETS = [(X[TRAIN], SIGNAL[TRAIN]), (X[VALID], SIGNAL[VALID])]


def both(kind="Regressor", **parameters):
    """Our estimator and XGBoost's."""
    parameters = {"n_estimators": 6, "max_depth": 2, "n_jobs": 1, "device": "cpu"} | parameters
    ours = getattr(rankline, kind)(precision="wide", **parameters)
    return ours, getattr(xgboost, f"XGB{kind}")(**parameters)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=2e-5, rtol=1e-5)


def assert_same_logs(ours, theirs):
    first, second = ours.evals_result(), theirs.evals_result()
    assert {name: [*log] for name, log in first.items()} == {n: [*log] for n, log in second.items()}
    for name, log in first.items():
        assert_close([*log.values()], [*second[name].values()])
