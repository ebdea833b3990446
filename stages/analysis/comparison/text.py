"""A comparison as text for a terminal."""

import json
from collections.abc import Sequence
from itertools import zip_longest
from textwrap import indent
from typing import Any

from stages.analysis.comparison.result import (
    URGENCY,
    Comparison,
    MetricDifference,
    QueryDifference,
    Result,
    SegmentDifference,
)

_MOST_ROWS = 8
_LONGEST_ID = 40
_HEADS = ["model", "baseline", "difference"]


def describe(comparison: Comparison) -> str:
    """The verdict first, then what to look at."""
    c = comparison
    size = "" if c.queries is None else f", {c.queries:,} queries"
    blocks = [[f"model     {c.model}", f"baseline  {c.baseline}", f"data      {c.split}{size}"]]
    if c.config:
        rows = [[key, *map(_setting, values.values())] for key, values in c.config.items()]
        blocks.append(_table(["setting", "model", "baseline"], rows, str.ljust))
    elif c.config is not None:
        blocks.append(["The two runs have the same settings."])
    tests = [_interval_head(c), "p-value", "gains", "losses", "ties"]
    rows = [[name, *_values(metric), *_tests(metric)] for name, metric in c.metrics.items()]
    blocks.append(_table(["metric", *_HEADS, *tests], rows, str.rjust))
    if c.verdict is None:
        return f"\n{indent(_joined([*blocks, *_without_verdict(c)]), '  ')}\n"
    top = [c.verdict.text]
    if c.gate:
        top += [c.gate.text, *(f"  {line}" for line in _first_few(c.gate.failures))]
    return _joined([[*top, *c.notes], *blocks, _segments(c), *_queries(c)])


def _without_verdict(c: Comparison) -> list[list[str]]:
    """The end of the text of `compare`'s own result. Stored runs replay it letter for letter."""
    name, reading = c.query_metric, []
    if name is not None and (metric := c.metrics[name]).p_value is not None:
        higher = "higher" if metric.difference > 0 else "lower"
        if not metric.gains and not metric.losses:
            reading = [f"The two have the same {name} on every query."]
        elif metric.p_value > 1 - c.confidence:
            reading = [
                f"The difference in {name} is within what the choice of queries could explain."
            ]
        else:
            reading = [
                f"The model's {name} is {higher}, by more than the choice of queries explains."
            ]
    blocks = [[*reading, *c.notes]]
    for word, queries in ("gains", c.top_gains), ("losses", c.top_losses):
        if queries:
            rows = [[_printable(query.query), *_values(query)] for query in queries]
            table = _table(["query", *_HEADS], rows, str.rjust)
            blocks.append([f"Largest {word} in {name}", *table])
    return blocks


def _segments(c: Comparison) -> list[str]:
    if not c.segments or (name := c.query_metric) is None:
        return []

    def cells(segment: SegmentDifference) -> list[str]:
        metric, p = segment.metrics[name], segment.adjusted_p_value
        return [
            f"{_printable(segment.column)} = {_brief(segment.value)}",
            f"{segment.queries:,}",
            *_values(metric),
            _tests(metric)[0],
            "-" if p is None else f"{p:.4f}",
            segment.outcome.replace("_", " "),
        ]

    ordered = sorted(c.segments, key=lambda s: (URGENCY.index(s.outcome), -s.queries))
    heads = [f"{name} by segment", "queries", *_HEADS, _interval_head(c), "corrected p", ""]
    head, *rows = _table(heads, [cells(segment) for segment in ordered[:_MOST_ROWS]], str.rjust)
    return [head, *rows, *_more(len(ordered))]


def _queries(c: Comparison) -> list[list[str]]:
    """A line of ids for each list, and the results of the largest loss."""
    lists = {
        "largest losses": [f"{_brief(q.query)} ({q.difference:+.2f})" for q in c.top_losses],
        "largest gains": [f"{_brief(q.query)} ({q.difference:+.2f})" for q in c.top_gains],
        "worst queries": [f"{_brief(q.query)} ({q.model:.2f})" for q in c.worst or ()],
    }
    lines = [f"{title:<14}  {', '.join(queries)}" for title, queries in lists.items() if queries]
    loss = next(iter(c.top_losses), None)
    if loss is None or loss.model_top is None or loss.baseline_top is None:
        return [lines]
    pairs = enumerate(zip_longest(loss.model_top, loss.baseline_top), 1)
    rows = [[str(rank), *_result(ours), *_result(theirs)] for rank, (ours, theirs) in pairs]
    heads = ["", f"model ({loss.model:.4f})", "label", f"baseline ({loss.baseline:.4f})", "label"]
    return [lines, [f"Query {_brief(loss.query)}", *_table(heads, rows, str.ljust)]]


def _result(result: Result) -> list[str]:
    return [_brief(result.doc), f"{result.label:g}"]


def _first_few(lines: Sequence[str]) -> list[str]:
    return [*map(_printable, lines[:_MOST_ROWS]), *_more(len(lines))]


def _more(count: int) -> list[str]:
    return [f"and {count - _MOST_ROWS:,} more in comparison.json"] if count > _MOST_ROWS else []


def _interval_head(comparison: Comparison) -> str:
    return f"{100 * comparison.confidence:g}% interval"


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


def _brief(text: str) -> str:
    return _printable(text if len(text) <= _LONGEST_ID else f"{text[:_LONGEST_ID]}...")


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _joined(blocks: Sequence[list[str]]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _table(heads: list[str], rows: Sequence[list[str]], justify: Any) -> list[str]:
    grid = [heads, *rows]
    first, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    lines = ("  ".join([name.ljust(first), *map(justify, cells, widths)]) for name, *cells in grid)
    return [line.rstrip() for line in lines]
