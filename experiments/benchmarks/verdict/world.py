"""Simulated searches. Every result has a worth, and a ranker sees it through noise."""

from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

RESULTS = 10
DISCOUNTS = 1 / np.log2(np.arange(RESULTS) + 2)
PRODUCTION_NOISE = 1.0
GAINS = {"equal": 0.0, "worse": -0.08, "better": 0.09}
"""The true relative change in DCG of each kind of challenger."""
SETTINGS: dict[str, Any] = {"require": "better", "draws": 2000, "top": 0, "device": "cpu"}
"""Of `rankline.compare`, unless a row says otherwise."""

_MANY = 200_000


def appeal(worth: np.ndarray) -> np.ndarray:
    """The chance that a result is relevant, or that it is clicked once it is looked at."""
    return expit(1.5 * worth - 1.5)


def ranks(scores: np.ndarray) -> np.ndarray:
    """From 0, along the last axis."""
    return (-scores).argsort(axis=-1).argsort(axis=-1)


@cache
def noise_for(gain: float) -> float:
    """The noise of a ranker whose expected DCG differs from production's by this share."""
    worth, noise = np.random.default_rng(0).normal(size=(2, _MANY, RESULTS))

    def dcg(scale: float) -> float:
        return (appeal(worth) * DISCOUNTS[ranks(worth + scale * noise)]).sum()

    wanted = (1 + gain) * dcg(PRODUCTION_NOISE)
    return brentq(lambda scale: dcg(scale) - wanted, 0, 10, xtol=1e-3) if gain else PRODUCTION_NOISE


def rankers(rng: np.random.Generator, case: str, lists: int) -> tuple[np.ndarray, ...]:
    """The worth, the challenger's scores and production's, each (lists, RESULTS)."""
    worth, ours, theirs = rng.normal(size=(3, lists, RESULTS))
    return worth, worth + noise_for(GAINS[case]) * ours, worth + PRODUCTION_NOISE * theirs


def drawn(rng: np.random.Generator, chances: np.ndarray) -> np.ndarray:
    return (rng.random(chances.shape) < chances).astype(np.int8)


def uneven(rng: np.random.Generator, kinds: int, searches: int) -> np.ndarray:
    """The user or the text of each search. The n-th commonest is 1/n as common as the first."""
    shares = 1 / np.arange(1, kinds + 1)
    return rng.choice(kinds, searches, p=shares / shares.sum())
