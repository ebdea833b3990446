"""Lays results out in Markdown."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from experiments.benchmarks.ranking.results import difference
from experiments.benchmarks.ranking.sets import MOVIES

Results = Mapping[str, np.ndarray]
"""A trainer's NDCG@10 by set: (seeds, queries)."""
_BEST = "best peer"


def report(sets: Sequence[str], ours: Mapping[str, Results], peers: Mapping[str, Results]) -> str:
    """Every trainer's means, and then each of ours less each peer, with its losses."""
    groups, rivals = _groups(sets), dict(peers)
    if len(peers) > 1:
        rivals[_BEST] = {n: max((each[n] for each in peers.values()), key=np.mean) for n in sets}
    everyone = {**ours, **rivals}
    means = [
        [label, *(f"{np.mean([each[n].mean() for n in names]):.4f}" for each in everyone.values())]
        for label, names in groups.items()
    ]
    seeds = [_span({len(each[name]) for name in sets}) for each in everyone.values()]
    parts = [markdown(["NDCG@10", *everyone], [*means, ["Seeds", *seeds]])]
    for name, results in ours.items() if rivals else ():
        parts += _beside(name, results, rivals, groups)
    return "\n\n".join(parts)


def markdown(heads: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> str:
    return "\n".join(map(markdown_row, [heads, ["---"] * len(heads), *rows]))


def markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _beside(
    name: str, ours: Results, rivals: Mapping[str, Results], groups: Mapping[str, list[str]]
) -> list[str]:
    rows, beyond, within = [], list[str](), list[str]()
    for label, sets in groups.items():
        rows.append(row := [label])
        for rival, theirs in rivals.items():
            gap = difference([ours[n] for n in sets], [theirs[n] for n in sets])
            row.append(str(gap))
            if gap.mean < 0 and rival != _BEST:
                (beyond if gap.mean < -gap.margin else within).append(f"{label} to {rival}")
    return [
        markdown([f"{name} less", *rivals], rows),
        f"Losses beyond the noise: {', '.join(beyond) or 'none'}. "
        f"Within it: {', '.join(within) or 'none'}.",
    ]


def _groups(sets: Sequence[str]) -> dict[str, list[str]]:
    """By row of a table, the sets that it averages. The movie data counts once in the mean."""
    again = [name for name in sets if name in MOVIES][1:]
    return {name: [name] for name in sets} | {"Mean": [n for n in sets if n not in again]}


def _span(counts: Collection[int]) -> str:
    return " to ".join(map(str, sorted({min(counts), max(counts)})))
