"""Logs on which two arrays of scores are compared."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

import rankline
from experiments.benchmarks.verdict.world import (
    GAINS,
    RESULTS,
    SETTINGS,
    appeal,
    drawn,
    noise_for,
    rankers,
    ranks,
    uneven,
)
from stages.analysis.comparison import Comparison

Random = np.random.Generator
_SEARCHES = 40_000


def judged(ours: Any, theirs: Any, labels: np.ndarray, **more: Any) -> Comparison:
    """Arrays are (searches, results)."""
    flat: dict[str, Any] = {
        key: each.ravel() if isinstance(each, np.ndarray) else each for key, each in more.items()
    }
    ours, theirs = (s.ravel() if isinstance(s, np.ndarray) else s for s in (ours, theirs))
    group = np.full(len(labels), labels.shape[1])
    return rankline.compare(ours, theirs, y=labels.ravel(), group=group, **SETTINGS | flat)


def independent(rng: Random, case: str) -> Comparison:
    worth, ours, theirs = rankers(rng, case, 500)
    return judged(ours, theirs, drawn(rng, appeal(worth)))


def tied(rng: Random, case: str) -> Comparison:
    """Both rankers see three levels. Production breaks ties at random, and the file by label."""
    worth, ours, theirs = rankers(rng, case, 1000)
    ours, theirs = (np.digitize(scores, [-0.6, 0.6]) for scores in (ours, theirs))
    labels, theirs = drawn(rng, appeal(worth)), theirs + rng.random(theirs.shape) / 2
    order = (-labels).argsort(axis=1, kind="stable")
    return judged(*(np.take_along_axis(each, order, 1) for each in (ours, theirs, labels)))


def repeated(rng: Random, case: str) -> Comparison:
    texts = np.arange(100).repeat(20)
    worth, ours, theirs = (each[texts] for each in rankers(rng, case, 100))
    return judged(ours, theirs, drawn(rng, appeal(worth)))


def popular(rng: Random, case: str) -> Comparison:
    """Scores drift from search to search, so only the documents show the repeats."""
    texts = uneven(rng, 2000, 5000)
    worth, ours, theirs = (each[texts] for each in rankers(rng, case, 2000))
    ours, theirs = (each + rng.normal(size=each.shape) / 20 for each in (ours, theirs))
    docs = texts[:, None] * RESULTS + np.arange(RESULTS)
    return judged(ours, theirs, drawn(rng, appeal(worth)), doc=docs)


def _of_users(rng: Random, case: str, users: np.ndarray, texts: np.ndarray) -> Comparison:
    """Each ranker suits some users, and some texts, more than others."""
    worth, *noises = rng.normal(size=(3, len(users), RESULTS))
    sides = []
    for gain, noise in zip((GAINS[case], 0), noises, strict=True):
        by_user, by_text = (rng.normal(size=each.max() + 1)[each] for each in (users, texts))
        sides.append(worth + noise_for(gain) * np.exp(0.3 * (by_user + by_text))[:, None] * noise)
    units = {"user": users.repeat(RESULTS), "text": texts.repeat(RESULTS)}
    return judged(*sides, drawn(rng, appeal(worth)), units=units)  # type: ignore[call-arg]


def users(rng: Random, case: str) -> Comparison:
    return _of_users(rng, case, uneven(rng, 80, 3000), np.arange(3000))


def users_and_texts(rng: Random, case: str) -> Comparison:
    return _of_users(rng, case, *rng.integers(80, size=(2, 3000)))


def mostly_empty(rng: Random, case: str) -> Comparison:
    worth, ours, theirs = rankers(rng, case, 2500)
    return judged(ours, theirs, drawn(rng, appeal(worth)) * (np.arange(2500) % 5 == 0)[:, None])


def mostly_empty_margin(rng: Random, case: str) -> Comparison:
    """The gate is `no_worse` by 0.03. Here "equal" loses that much, and "better" loses nothing."""
    worth, ours, theirs = rankers(rng, "equal", 5000)
    loss = {"equal": -0.036, "worse": -0.12, "better": 0}[case]
    ours = worth + (ours - worth) * noise_for(loss)
    labels = drawn(rng, appeal(worth)) * (np.arange(5000) % 5 == 0)[:, None]
    return judged(ours, theirs, labels, require="no_worse", margin=0.03)


def reversed_baseline(rng: Random, case: str) -> Comparison:
    """Ranks are given as scores. Once that is refused, they are given as the message says."""
    import polars as pl

    worth, ours, theirs = rankers(rng, case, 500)
    labels, X = drawn(rng, appeal(worth)), pl.DataFrame({"shown": ranks(theirs).ravel()})
    try:
        return judged(ours, "column:shown", labels, X=X)
    except rankline.UserError:
        return judged(ours, "rank:shown", labels, X=X)


def guardrail(rng: Random, case: str) -> Comparison:
    """Every challenger wins clicks, by favouring cheap results. Revenue may fall by 0.01, which is
    what "equal" loses; "better" pays no heed to the price.
    """
    worth, ours, theirs = rankers(rng, "better", 4000)
    cheap = rng.normal(size=worth.shape)
    clicks = drawn(rng, appeal(worth + cheap / 3))
    revenue = drawn(rng, appeal(worth - 1)) * np.exp(-cheap)
    ours = ours + {"equal": 0.8, "worse": 1.4, "better": 0}[case] * cheap
    rails = {"guardrails": {"revenue": {"margin": 0.01}}, "outcomes": {"revenue": revenue.ravel()}}
    return judged(ours, theirs, clicks, **rails)


def _by_position(rng: Random, chances: np.ndarray, shown: np.ndarray) -> np.ndarray:
    return drawn(rng, chances / (1 + shown))


def _clicks(
    rng: Random,
    case: str,
    searches: int = _SEARCHES,
    click: Callable[..., np.ndarray] = _by_position,
    logged: Callable[[np.ndarray], np.ndarray] = np.asarray,
    texts: np.ndarray | None = None,
    is_known: bool = False,
) -> Comparison:
    """`logged` makes production's score into what the log keeps of it."""
    lists = rankers(rng, case, searches)
    worth, ours, theirs = lists if texts is None else (each[texts] for each in lists)
    shown = ranks(theirs)
    told = {"propensity": 1 / (1 + shown)} if is_known else {"position": shown}
    return judged(ours, logged(theirs), click(rng, appeal(worth), shown), **told)


def near_ties(rng: Random, case: str) -> Comparison:
    return _clicks(rng, case)


def few_clicks(rng: Random, case: str) -> Comparison:
    return _clicks(rng, case, 4000)


def known_propensities(rng: Random, case: str) -> Comparison:
    return _clicks(rng, case, 4000, is_known=True)


def repeated_clicks(rng: Random, case: str) -> Comparison:
    return _clicks(rng, case, 4000, texts=rng.integers(4000, size=_SEARCHES))


def other_curve(rng: Random, case: str) -> Comparison:
    """Attention falls by a fifth at each step, and production logs probabilities."""

    def click(rng: Random, chances: np.ndarray, shown: np.ndarray) -> np.ndarray:
        return drawn(rng, chances * 0.8**shown)

    return _clicks(rng, case, click=click, logged=lambda scores: expit(2 * scores - 4))


def scaled_scores(rng: Random, case: str) -> Comparison:
    """Production's scores run from 0 to 1 within each list, as in hybrid search."""

    def scaled(scores: np.ndarray) -> np.ndarray:
        return (scores - scores.min(axis=1, keepdims=True)) / np.ptp(scores, axis=1, keepdims=True)

    return _clicks(rng, case, logged=scaled)


def own_scales(rng: Random, case: str) -> Comparison:
    """Each query's scores have a scale of their own, as those of BM25 do."""
    scales = np.exp(rng.normal(size=(_SEARCHES, 1)))
    return _clicks(rng, case, logged=lambda scores: (scores + 5) * scales)


def only_ranks(rng: Random, case: str) -> Comparison:
    return _clicks(rng, case, 10_000, logged=lambda scores: -ranks(scores))


def first_click(rng: Random, case: str) -> Comparison:
    """Users read from the top, and leave at their first click."""

    def click(rng: Random, chances: np.ndarray, shown: np.ndarray) -> np.ndarray:
        places = np.where(drawn(rng, chances * 0.9**shown), shown, RESULTS)
        return (shown == places.min(axis=1, keepdims=True)).astype(np.int8)

    return _clicks(rng, case, click=click)


def trusting(rng: Random, case: str) -> Comparison:
    """Users also click results that are of no use, the more so the higher these are."""

    def click(rng: Random, chances: np.ndarray, shown: np.ndarray) -> np.ndarray:
        return drawn(rng, (chances + (1 - chances) * 0.3 / (1 + shown)) / (1 + shown))

    return _clicks(rng, case, click=click)
