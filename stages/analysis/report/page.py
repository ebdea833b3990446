"""Lays out a run's report from the files in its folder, the verdict first."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stages.analysis.report import layout
from stages.analysis.report.charts import histogram, learning_curve, scatter, shares
from stages.analysis.report.comparison import comparison_sections, worst_queries
from stages.analysis.report.dag import draw_graph, duration
from stages.analysis.report.layout import figure, figures, hint, number, section
from stages.analysis.report.markup import Markup, table, tag
from stages.analysis.report.search import tuning_sections, tuning_verdict
from stages.analysis.report.settings import settings_lists
from stages.core.store import load_value
from stages.core.types import Evaluation, Model
from stages.model import read_model
from stages.model.explain.importance import feature_importance

Plain = Mapping[str, Any]
_SPLITS = {
    "held_out": "the folds left out",
    "test": "the test data",
    "valid": "the validation data",
    "train": "the training data",
}
_WARNINGS = ("data_warnings", "warnings", "notes")
_FEATURES_SHOWN = 12
_QUERIES_SHOWN = 10


def write_report(run_folder: Path, path: Path, written: Plain | None = None) -> None:
    """A section is left out where the run has nothing for it."""
    summary, config, manifest, history, search = (
        _read(run_folder / f"{name}.json")
        for name in ("summary", "config", "manifest", "history", "trials")
    )
    model, evaluations = (written or {}).get("model.json"), (written or {}).get("evaluation")
    if model is None and (run_folder / "model.json").is_file():
        model = read_model(run_folder)
    if evaluations is None:
        folders = (run_folder / "evaluation" / split for split in reversed(_SPLITS))
        evaluations = {f.name: load_value(f, Evaluation) for f in folders if f.is_dir()}
    comparison = summary.get("comparison") or {}
    worst = (comparison and worst_queries(comparison)) or _worst_queries(evaluations)
    graph = draw_graph(manifest["graph"], summary["stages"])
    body = [
        _verdict(summary),
        layout.warnings(_warnings(summary)),
        section("Results", _results(summary), figures(_folds(summary))),
        *(tuning_sections(search) if search else ()),
        *(comparison_sections(comparison) if comparison else ()),
        section("Learning curves", figures(_curves(history, model))),
        section("Position bias", figures(_position_bias(summary))),
        section("Spread by query", figures(_spreads(evaluations))),
        section("Worst queries", *worst),
        section("Feature importance", figures(_importance(model) if model else ())),
        layout.side_by_side(
            section("Settings", *settings_lists(config, manifest.get("command", ()))),
            section("Stages", tag("div", graph, class_="graph")),
        ),
    ]
    title = f"Rankline {manifest['pipeline']} run {summary['run_id'][:8]}"
    layout.write_page(path, title, _facts(summary, config, manifest), body)


def _read(file: Path) -> Plain:
    return json.loads(file.read_bytes()) if file.exists() else {}


def _facts(summary: Plain, config: Plain, manifest: Plain) -> list[str | None]:
    rounds, digest = summary.get("rounds"), summary.get("model_digest")
    return [
        config.get("objective", {}).get("name") if "metrics" in summary else None,
        None if rounds is None else f"{rounds:,} rounds",
        f"{duration(manifest['seconds'])} on {summary['device_name']}",
        manifest["started"].replace("T", " ").replace("+00:00", " UTC"),
        digest and f"model digest {digest[:16]}",
    ]


def _verdict(summary: Plain) -> str:
    comparison, lines = summary.get("comparison") or {}, []
    judged, gate = comparison.get("verdict") or {}, comparison.get("gate") or {}
    lines += [judged.get("text"), gate.get("text"), *gate.get("failures", ())]
    if summary.get("tuning"):
        lines += tuning_verdict(summary["tuning"])
    metrics = summary.get("metrics", {})
    if split := next((split for split in _SPLITS if metrics.get(split)), None):
        name, value = next(iter(metrics[split].items()))
        lines.append(f"{name} is {number(value)} on {_SPLITS[split]}.")
    if spread := summary.get("mean_of_folds"):
        lines.append(f"The folds' mean is {spread}.")
    if (best := summary.get("best_round")) is not None:
        lines.append(f"The best round is {best:,}, counting from 0, and the model stops there.")
    if not any(lines):
        return ""
    headline, *details = filter(None, lines)
    tone = judged.get("outcome", "") if gate.get("holds", True) else "worse"
    return layout.verdict(headline, details, tone)


def _warnings(summary: Plain) -> list[str]:
    texts = [text for key in _WARNINGS for text in summary.get(key) or ()]
    texts += (summary.get("comparison") or {}).get("notes", ())
    single = ["init_model_warning", *([] if "warnings" in summary else ["warning"])]
    return texts + [summary[key] for key in single if summary.get(key)]


def _results(summary: Plain) -> str:
    splits: dict[str, dict[str, str]] = {}
    for part, form in ("metrics", ".4f"), ("data", ","):
        for split, values in summary.get(part, {}).items():
            cells = {key: format(value, form) for key, value in values.items() if value is not None}
            splits.setdefault(split, {}).update(cells)
    heads = list(dict.fromkeys(key for cells in splits.values() for key in cells))
    rows = [[split, *(cells.get(key, "-") for key in heads)] for split, cells in splits.items()]
    return table(["", *heads], rows) if rows else ""


def _folds(summary: Plain) -> Iterator[Markup]:
    metrics = summary.get("metrics", {})
    folds = [values for split, values in metrics.items() if split.startswith("fold_")]
    for name, whole in metrics.get("held_out", {}).items() if folds else ():
        points = [(n, fold[name]) for n, fold in enumerate(folds, 1) if fold.get(name) is not None]
        if points and whole is not None:
            line = [(1, whole), (len(folds), whole)]
            chart = scatter(f"{name} by fold", "fold", points, line=line, marks_first=False)
            yield figure(name, "by fold, and over all queries", chart)


def _curves(history: Plain, model: Model | None) -> Iterator[Markup]:
    for split, curves in history.items():
        for name, values in curves.items() if isinstance(curves, dict) else ():
            best, first = None, 0
            if model is not None:
                # The rounds that a continued model started with have no curve.
                first = max(model.rounds - len(values), 0)
                best = model.best_round
            remark = f"on {split}" + ("" if best is None else f", best round {best:,}")
            yield figure(name, remark, learning_curve(name, values, best, first))


def _position_bias(summary: Plain) -> Iterator[Markup]:
    for name, key in ("Clicks", "position_bias"), ("Misses", "position_bias_of_misses"):
        values = enumerate(summary.get(key) or (), 1)
        if points := [(position, value) for position, value in values if value is not None]:
            chart = scatter(f"{name} by position", "position", points, None, points, False)
            yield figure(name, "by position, relative to the first", chart)


def _lead(evaluation: Evaluation) -> str | None:
    """The first NDCG, or the first ranking metric."""
    return min(evaluation.by_query, key=lambda name: not name.startswith("ndcg"), default=None)


def _spreads(evaluations: Mapping[str, Evaluation]) -> Iterator[Markup]:
    for split, evaluation in evaluations.items():
        if (name := _lead(evaluation)) and (values := evaluation.by_query[name]).max() <= 1 + 1e-9:
            mean = evaluation.means[name]
            remark = f"mean {mean:.3f}, median {np.median(values):.3f}"
            yield figure(split, remark, histogram(name, values, mean))


def _worst_queries(evaluations: Mapping[str, Evaluation]) -> list[str]:
    split = next((split for split in _SPLITS if split in evaluations), None)
    if split is None or (name := _lead(found := evaluations[split])) is None:
        return []
    ids, segments = found.query_ids, found.segments or {}
    rows = [
        [
            query if ids is None else ids[query],
            *(number(values[query]) for values in found.by_query.values()),
            *(values[query] for values in segments.values()),
        ]
        for query in np.argsort(found.by_query[name], kind="stable")[:_QUERIES_SHOWN]
    ]
    heads = ["query", *found.by_query, *segments]
    return [hint(f"The lowest {name} on {_SPLITS[split]}."), table(heads, rows)]


def _importance(model: Model) -> Iterator[Markup]:
    importance = feature_importance(model)
    for name, values in (
        ("Gain", importance.total_gain),
        ("Cover", importance.total_cover),
        ("Splits", importance.splits),
    ):
        top = [f for f in np.argsort(-values, kind="stable")[:_FEATURES_SHOWN] if values[f] > 0]
        if top:
            names = [importance.names[feature] for feature in top]
            chart = shares(f"Features by {name}", names, (values[top] / values.sum()).tolist())
            yield figure(name, "share of the total", chart)
