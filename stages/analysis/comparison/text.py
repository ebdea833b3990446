"""A comparison as text for a terminal."""

import json
from collections.abc import Iterator, Sequence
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
    blocks = [[f"model     {c.model}", f"baseline  {c.baseline}", f"data      {c.split}"]]
    if c.config:
        rows = [[key, *map(_setting, values.values())] for key, values in c.config.items()]
        blocks.append(table(["setting", "model", "baseline"], rows, str.ljust))
    elif c.config is not None:
        blocks.append(["The two runs have the same settings."])
    tests = [_interval_head(c), "p-value", "gains", "losses", "ties"]
    rows = [[name, *_values(metric), *_tests(metric)] for name, metric in c.metrics.items()]
    for column, metrics in (c.guardrails or {}).items():
        rows += [[f"{brief(column)}: {n}", *_values(m), *_tests(m)] for n, m in metrics.items()]
    blocks.append(table(["metric", *_HEADS, *tests], rows, str.rjust))
    top = [text for text in (c.verdict.text if c.verdict else None, c.basis) if text]
    failures = c.gate.failures if c.gate else ()
    if c.gate:
        top += [c.gate.text, *(f"  {line}" for line in _first_few(failures))]
    notes = [
        note for note in c.notes if note.removeprefix("Warning: ") not in failures[:_MOST_ROWS]
    ]
    return _joined([[*top, *notes], *blocks, _segments(c), *_queries(c)])


def _segments(c: Comparison) -> list[str]:
    if not c.segments or c.verdict is None:
        return []
    name = c.verdict.metric

    def cells(segment: SegmentDifference) -> list[str]:
        metric, p = segment.metrics[name], segment.adjusted_p_value
        return [
            f"{_printable(segment.column)} = {brief(segment.value)}",
            f"{segment.queries:,}",
            *_values(metric),
            _tests(metric)[0],
            _p_value(p),
            segment.outcome.replace("_", " "),
        ]

    ordered = sorted(c.segments, key=lambda s: (URGENCY.index(s.outcome), -s.queries))
    heads = [f"{name} by segment", "queries", *_HEADS, _interval_head(c), "corrected p", ""]
    head, *rows = table(heads, [cells(segment) for segment in ordered[:_MOST_ROWS]], str.rjust)
    return [head, *rows, *_more(len(ordered))]


def _queries(c: Comparison) -> list[list[str]]:
    """A line of ids for each list, and the results of the largest loss."""
    lists = {
        "largest losses": [f"{brief(q.query)} ({q.difference:+.2f})" for q in c.top_losses],
        "largest gains": [f"{brief(q.query)} ({q.difference:+.2f})" for q in c.top_gains],
        "worst queries": [f"{brief(q.query)} ({q.model:.2f})" for q in c.worst or ()],
    }
    lines = [f"{title:<14}  {', '.join(queries)}" for title, queries in lists.items() if queries]
    loss = next(iter(c.top_losses), None)
    if loss is None or not loss.model_top:
        return [lines]
    about = "".join(f", {_printable(c)} = {brief(v)}" for c, v in (loss.about or {}).items())
    title = f"Query {brief(loss.query)}{about}: from {loss.baseline:.4f} to {loss.model:.4f}"
    results = [*loss.model_top, *loss.model_lower]
    heads = [
        "row",
        "label",
        "rank",
        "was",
        "score",
        "was",
        *map(_printable, results[0].texts or ()),
    ]
    rows = [_result(result, rank) for rank, result in enumerate(results, 1)]
    beaten = [line for result in results for line in _why(result)]
    return [lines, [title, *table(heads, rows, str.ljust), *beaten]]


def _result(result: Result, place: int) -> list[str]:
    numbers = (
        result.label,
        result.rank or place,
        result.other_rank,
        result.score,
        result.other_score,
    )
    shown = ("-" if number is None else f"{number:.5g}" for number in numbers)
    return [brief(result.doc), *shown, *map(brief, (result.texts or {}).values())]


def _why(result: Result) -> Iterator[str]:
    if (rival := result.rival) and rival.reasons:
        reasons = (
            f"{brief(r.feature)} {r.lead:+.2g} ({brief(r.rival_value)} against {brief(r.value)})"
            for r in rival.reasons
        )
        yield f"{brief(rival.doc)} is above {brief(result.doc)} by {', '.join(reasons)}"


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
    return [f"{low:+.4f} to {high:+.4f}", _p_value(metric.p_value), *counts]


def _p_value(value: float | None) -> str:
    return "-" if value is None else "<0.0001" if value < 0.0001 else f"{value:.4f}"


def _setting(value: Any) -> str:
    return _printable(value) if isinstance(value, str) else json.dumps(value)


def brief(text: str) -> str:
    return _printable(text if len(text) <= _LONGEST_ID else f"{text[:_LONGEST_ID]}...")


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _joined(blocks: Sequence[list[str]]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)


def table(heads: list[str], rows: Sequence[list[str]], justify: Any) -> list[str]:
    grid = [heads, *rows]
    first, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    lines = ("  ".join([name.ljust(first), *map(justify, cells, widths)]) for name, *cells in grid)
    return [line.rstrip() for line in lines]
