"""A report's sections on a model against its baseline."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from stages.analysis.comparison.result import URGENCY
from stages.analysis.report.charts import intervals
from stages.analysis.report.layout import figure, figures, hint, number, section, side_by_side
from stages.analysis.report.markup import Markup, table, tag

Plain = Mapping[str, Any]
_MOST_SEGMENTS = 20


def comparison_sections(comparison: Plain) -> list[str]:
    """`comparison` is as a summary holds it."""
    size = "" if comparison["queries"] is None else f", {comparison['queries']:,} queries"
    sides = f"model: {comparison['model']} · baseline: {comparison['baseline']}"
    sides += f" · on {comparison['split']}{size}"
    metrics, name = comparison["metrics"], comparison["query_metric"]
    rows = [[key, *_difference(found), *_counts(found)] for key, found in metrics.items()]
    heads = ["", *_heads(comparison), "gains", "losses", "ties"]
    return [
        section(
            "Against the baseline",
            hint(sides),
            table(heads, rows),
            figures(_pictures(comparison)),
            _settings(comparison["config"]),
        ),
        section("Segments", *_segments(comparison)),
        side_by_side(
            section("Largest losses", *_queries(comparison["top_losses"], name)),
            section("Largest gains", *_queries(comparison["top_gains"], name)),
        ),
    ]


def worst_queries(comparison: Plain) -> list[str]:
    return _queries(comparison.get("worst") or (), comparison["query_metric"])


def p_value(value: float | None) -> str:
    return "< 0.0001" if value is not None and value < 0.0001 else number(value)


def _judged(comparison: Plain) -> str:
    return (comparison.get("verdict") or {}).get("metric") or comparison["query_metric"]


def _heads(comparison: Plain) -> list[str]:
    interval = f"{100 * comparison['confidence']:g}% interval"
    return ["difference", interval, "p-value", "model", "baseline"]


def _difference(found: Plain) -> list[str]:
    return [
        number(found["difference"], "+.4f"),
        " to ".join(number(end, "+.4f") for end in found["interval"] or [None]),
        p_value(found["p_value"]),
        number(found["model"]),
        number(found["baseline"]),
    ]


def _counts(found: Plain) -> list[str]:
    return [number(found[key], ",") for key in ("gains", "losses", "ties")]


def _pictures(comparison: Plain) -> Iterator[Markup]:
    name = _judged(comparison)
    by_segment = {_label(s): s["metrics"][name] for s in _shown_segments(comparison)}
    for title, rows in ("By metric", comparison["metrics"]), (f"{name} by segment", by_segment):
        ranges = {
            label: (found["difference"], *found["interval"])
            for label, found in rows.items()
            if found["interval"] and None not in (found["difference"], *found["interval"])
        }
        if ranges:
            yield figure(title, "model less baseline", intervals(title, ranges))


def _settings(differing: Plain | None) -> str:
    if not differing:
        return "" if differing is None else hint("The two runs have the same settings.")
    rows = [[key, *map(setting_text, values.values())] for key, values in differing.items()]
    return table(["setting", "model", "baseline"], rows, is_text=True)


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _shown_segments(comparison: Plain) -> list[Plain]:
    segments = (comparison.get("segments") or ()) if comparison["query_metric"] else ()
    ordered = sorted(segments, key=lambda s: (URGENCY.index(s["outcome"]), -s["queries"]))
    return ordered[:_MOST_SEGMENTS]


def _label(segment: Plain) -> str:
    return f"{segment['column']} = {segment['value']}"


def _segments(comparison: Plain) -> list[str]:
    if not (shown := _shown_segments(comparison)):
        return []
    name, rows = _judged(comparison), []
    for segment in shown:
        found = segment["metrics"][name] | {"p_value": segment["adjusted_p_value"]}
        outcome = tag("span", segment["outcome"].replace("_", " "), class_=segment["outcome"])
        rows.append([_label(segment), outcome, *_difference(found), f"{segment['queries']:,}"])
    remark = f"{name}, with p-values corrected for the number of segments."
    if more := len(comparison["segments"]) - len(shown):
        remark += f" comparison.json has {more:,} more."
    return [hint(remark), table(["", "", *_heads(comparison), "queries"], rows)]


def _queries(queries: Sequence[Plain], metric: str | None) -> list[str]:
    """Each opens to what the two rankers put first, where their scores are known."""
    if not queries:
        return []
    if not any(query.get("model_top") for query in queries):
        rows = [
            [q["query"], number(q["difference"], "+.4f"), number(q["model"]), number(q["baseline"])]
            for q in queries
        ]
        return [table(["query", f"{metric} difference", "model", "baseline"], rows)]
    return [
        tag(
            "details",
            tag(
                "summary",
                tag("b", query["query"]),
                f" {metric} {number(query['model'])}, against {number(query['baseline'])}",
            ),
            _results(query),
        )
        for query in queries
    ]


def _results(query: Plain) -> Markup:
    def cells(result: Plain | None) -> list[str]:
        return ["", ""] if result is None else [result["doc"], number(result["label"], "g")]

    pairs = enumerate(zip_longest(query["model_top"] or (), query["baseline_top"] or ()), 1)
    rows = [[rank, *cells(ours), *cells(theirs)] for rank, (ours, theirs) in pairs]
    return table(["rank", "model", "label", "baseline", "label"], rows, is_text=True)
