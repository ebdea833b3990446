"""How often the gate passes each kind of challenger, on each kind of log."""

import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from experiments.benchmarks.verdict import score_traps as scores
from experiments.benchmarks.verdict import training_traps as training
from experiments.benchmarks.verdict.world import GAINS, RESULTS, appeal, drawn, rankers, ranks
from stages.analysis.comparison import Comparison


@dataclass(frozen=True)
class Row:
    simulate: Callable[[np.random.Generator, str], Comparison]
    title: str
    truth: tuple[str, ...] = ("equal",)
    """The cases in which the verdict's own measure is known to be that of GAINS."""


_ALL = tuple(GAINS)
ROWS = {
    row.simulate.__name__: row
    for row in [
        Row(scores.independent, "500 independent queries"),
        Row(scores.tied, "Tied scores, in a file sorted by label"),
        Row(scores.repeated, "100 queries, each searched 20 times"),
        Row(scores.popular, "5,000 searches, an eighth of them for one query"),
        Row(scores.users, "80 users of very uneven size"),
        Row(scores.users_and_texts, "80 users crossed with 80 query texts"),
        Row(scores.mostly_empty, "80% of the queries have nothing relevant"),
        Row(scores.mostly_empty_margin, "The same, gated on `no_worse` by 0.03", ()),
        Row(scores.reversed_baseline, "Ranks given as the baseline's scores"),
        Row(scores.guardrail, "Clicks up, and revenue no worse by 0.01", ()),
        Row(training.with_judgments, "Each side has its own results, with `data.qrels`"),
        Row(training.without_judgments, "The same, without judgments", ()),
        Row(training.filtered, "Training data, after a filter", ()),
        Row(training.continued, "The data of the model that was continued", ()),
        Row(training.stopped_early, "The data that stopped training", ()),
        Row(training.moving_log, "`data.test_fraction` of a log that moves on", ()),
        Row(training.outcome_feature, "An outcome among the features", ()),
        Row(scores.near_ties, "Clicks: 40,000 searches", _ALL),
        Row(scores.few_clicks, "Clicks: 4,000 searches", _ALL),
        Row(scores.known_propensities, "Clicks: 4,000 searches with propensities", _ALL),
        Row(scores.repeated_clicks, "Clicks: 40,000 searches for 4,000 queries", _ALL),
        Row(scores.other_curve, "Clicks: another curve, and probabilities as scores", _ALL),
        Row(scores.scaled_scores, "Clicks: scores scaled from 0 to 1 in each list", _ALL),
        Row(scores.own_scales, "Clicks: each list's scores on a scale of their own", _ALL),
        Row(scores.only_ranks, "Clicks: production logged only its ranks", _ALL),
        Row(scores.first_click, "Against the method: users stop at their first click", _ALL),
        Row(scores.trusting, "Against the method: users trust the top results", _ALL),
    ]
}


def trial(name: str, case: str, seed: int) -> tuple[bool, bool, float]:
    """Whether the gate holds, whether the interval holds the truth, and the difference found."""
    rng = np.random.default_rng([seed, _ALL.index(case), *name.encode()])
    found = ROWS[name].simulate(rng, case)
    assert found.gate is not None
    assert found.verdict is not None
    metric = found.metrics[found.verdict.metric]
    low, high = metric.interval or (np.nan, np.nan)
    return found.gate.holds, low <= GAINS[case] <= high, metric.difference


def calibrate(name: str, logs: int, spread: Callable[..., Sequence] = map) -> dict[str, float]:  # type: ignore[assignment]
    """By case, the share of `logs` that pass; the intervals' `coverage`; and an equal's `bias`."""
    results = {
        case: np.array([*spread(trial, [name] * logs, [case] * logs, range(logs))])
        for case in GAINS
    }
    shares = {case: own[:, 0].mean() for case, own in results.items()}
    if known := [results[case][:, 1] for case in ROWS[name].truth]:
        shares |= {"coverage": np.mean(known), "bias": results["equal"][:, 2].mean()}
    return shares


def cost(searches: int) -> str:
    """Of the dearest kind of verdict: clicks, with users and segments."""
    rng = np.random.default_rng(0)
    worth, ours, theirs = rankers(rng, "better", searches)
    shown, users = ranks(theirs), rng.integers(searches // 10, size=searches)
    clicks, shops = drawn(rng, appeal(worth) / (1 + shown)), (users % 5).repeat(RESULTS)
    more = {
        "position": shown,
        "units": users.repeat(RESULTS),
        "segments": {"shop": shops},
        "top": 5,
    }
    scores.near_ties(rng, "equal")
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    scores.judged(ours, theirs, clicks, **more)
    seconds = time.perf_counter() - began
    added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e6
    return f"{searches:,} searches: {seconds:.1f} s, and {added:.2f} GB more at the peak"
