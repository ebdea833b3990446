"""What a comparison finds, and that as text for a terminal."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from textwrap import indent
from typing import Any

from pipelines.store import write_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class MetricDifference:
    model: float
    baseline: float
    difference: float
    """The model's value less the baseline's."""
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    gains: int | None = None
    losses: int | None = None
    ties: int | None = None


@dataclass(frozen=True)
class QueryDifference:
    query: str
    model: float
    baseline: float
    difference: float


@dataclass(frozen=True)
class Comparison:
    model: str
    baseline: str
    split: str
    queries: int | None
    confidence: float
    config: dict[str, dict[str, Any]] | None
    """By each key that differs, the model's and the baseline's value. None without two runs."""
    metrics: dict[str, MetricDifference]
    query_metric: str | None
    top_gains: tuple[QueryDifference, ...]
    top_losses: tuple[QueryDifference, ...]
    notes: tuple[str, ...]


def save_comparison(comparison: Comparison, path: Path) -> None:
    write_json(path, {"version": FORMAT_VERSION, **asdict(comparison)})


def describe(comparison: Comparison) -> str:
    c = comparison
    size = "" if c.queries is None else f", {c.queries:,} queries"
    blocks = [[f"model     {c.model}", f"baseline  {c.baseline}", f"data      {c.split}{size}"]]
    if c.config:
        rows = [[key, *map(_setting, values.values())] for key, values in c.config.items()]
        blocks.append(_table(["setting", "model", "baseline"], rows, str.ljust))
    elif c.config is not None:
        blocks.append(["The two runs have the same settings."])
    heads = ["model", "baseline", "difference"]
    tests = [f"{100 * c.confidence:g}% interval", "p-value", "gains", "losses", "ties"]
    rows = [[name, *_values(metric), *_tests(metric)] for name, metric in c.metrics.items()]
    blocks.append(_table(["metric", *heads, *tests], rows, str.rjust))
    blocks.append([*_verdict(c), *c.notes])
    for word, queries in ("gains", c.top_gains), ("losses", c.top_losses):
        if queries:
            rows = [[_printable(query.query), *_values(query)] for query in queries]
            table = _table(["query", *heads], rows, str.rjust)
            blocks.append([f"Largest {word} in {c.query_metric}", *table])
    text = "\n\n".join("\n".join(block) for block in blocks if block)
    return f"\n{indent(text, '  ')}\n"


def _verdict(comparison: Comparison) -> list[str]:
    name = comparison.query_metric
    if name is None or (metric := comparison.metrics[name]).p_value is None:
        return []
    if not metric.gains and not metric.losses:
        return [f"The two have the same {name} on every query."]
    if metric.p_value > 1 - comparison.confidence:
        return [f"The difference in {name} is within what the choice of queries could explain."]
    higher = "higher" if metric.difference > 0 else "lower"
    return [f"The model's {name} is {higher}, by more than the choice of queries explains."]


def _values(row: MetricDifference | QueryDifference) -> list[str]:
    return [f"{row.model:.4f}", f"{row.baseline:.4f}", f"{row.difference:+.4f}"]


def _tests(metric: MetricDifference) -> list[str]:
    if metric.interval is None or metric.p_value is None:
        return ["-"] * 5
    low, high = metric.interval
    counts = (f"{count:,}" for count in (metric.gains, metric.losses, metric.ties))
    return [f"{low:+.4f} to {high:+.4f}", f"{metric.p_value:.4f}", *counts]


def _setting(value: Any) -> str:
    return _printable(value) if isinstance(value, str) else json.dumps(value)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _table(heads: list[str], rows: Sequence[list[str]], justify: Any) -> list[str]:
    grid = [heads, *rows]
    first, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    lines = ("  ".join([name.ljust(first), *map(justify, cells, widths)]) for name, *cells in grid)
    return [line.rstrip() for line in lines]
