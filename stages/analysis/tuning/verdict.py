"""The paired test of a search's winner against its starting settings."""

from dataclasses import replace

import numpy as np

from stages.analysis.comparison import paired_test
from stages.analysis.comparison.differences import outcome_of, weights_of
from stages.analysis.comparison.paired import total
from stages.analysis.comparison.result import MetricDifference
from stages.core.search import Search, Verdict
from stages.core.types import Evaluation

_CONFIDENCE = 0.95
_HEADLINES = {"better": "Better than", "worse": "Worse than"}


def judge_winner(winner: list[Evaluation], start: list[Evaluation], search: Search) -> Verdict:
    """Each list has an evaluation for each of the search's splits."""
    # Over all queries, as the trials' scores are.
    ours, theirs = (replace(pooled(parts, search), has_relevant=None) for parts in (winner, start))
    found = paired_test(ours, theirs, seed=search.seed)
    return Verdict(found, _text(found, search))


def pooled(parts: list[Evaluation], search: Search) -> Evaluation:
    """The search's metric over the queries of all its splits."""
    name = search.metric
    if name not in parts[0].by_query:
        mean = np.average([part.means[name] for part in parts], weights=search.weights)
        return Evaluation({name: float(mean)}, {})
    values = np.concatenate([part.by_query[name] for part in parts])
    weights = np.concatenate([*map(weights_of, parts)])
    known = [part.units or {} for part in parts]
    shared = [column for column in known[0] if all(column in own for own in known)]
    return Evaluation(
        {name: total(values * weights) / total(weights)},
        {name: values},
        query_weights=weights,
        has_relevant=np.concatenate([np.asarray(part.has_relevant) for part in parts]),
        units={column: np.concatenate([own[column] for own in known]) for column in shared},
    )


def _text(found: MetricDifference, search: Search) -> str:
    """Only the difference, since a trial's own score may be a mean over several rounds."""
    outcome = outcome_of(found, found.p_value, _CONFIDENCE, 1 if search.higher_is_better else -1)
    if outcome == "same":
        return f"No gain on the starting settings, on {search.description}."
    change = f"the starting settings: {search.metric} {found.difference:+.4f}"
    if found.interval is None:
        text = f"Against {change}, with no test of chance"
    else:
        low, high = found.interval
        text = (
            f"{_HEADLINES.get(outcome, 'No clear difference from')} {change} "
            f"({_CONFIDENCE:.0%} interval {low:+.4f} to {high:+.4f}, p = {found.p_value:.2g})"
        )
    return f"{text}.\nOn {search.description}, which chose the winner and so flatter it."
