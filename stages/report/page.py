"""Lays out the report from the files in a run's folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.store import load_value
from stages.explain.importance import feature_importance
from stages.model import read_model
from stages.report.charts import histogram, learning_curve, shares
from stages.report.dag import draw_graph, duration
from stages.report.markup import Markup, table, tag
from stages.types import Evaluation, Model

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_SPLITS = ("train", "valid", "test", "held_out")
_WARNINGS = ("data_warnings", "warnings", "notes")
_FEATURES_SHOWN = 12


def write_report(run_folder: Path, path: Path) -> None:
    """A section is left out where the run has nothing for it."""
    summary, config, manifest, history = (
        json.loads((run_folder / f"{name}.json").read_bytes())
        for name in ("summary", "config", "manifest", "history")
    )
    model = read_model(run_folder) if (run_folder / "model.json").is_file() else None
    title = f"Rankline {manifest['pipeline']} run {summary['run_id'][:8]}"
    graph = draw_graph(manifest["graph"], summary["stages"])
    body = [
        tag("header", tag("h1", title), *_facts(summary, config, manifest)),
        _results(summary),
        _warnings(summary),
        _figures("Learning curves", [*_curves(history, model)]),
        _figures("Spread by query", [*_spreads(run_folder)]),
        _figures("Feature importance", [*_importance(model)] if model else []),
        tag("section", tag("h2", "Stages"), graph),
    ]
    style = Markup(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}{tag('style', style)}</head>{tag('body', *body)}</html>\n"
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _facts(summary: dict[str, Any], config: dict[str, Any], manifest: dict[str, Any]) -> list[str]:
    rounds, digest = summary.get("rounds"), summary.get("model_digest")
    facts = [
        config.get("objective", {}).get("name"),
        None if rounds is None else f"{rounds:,} rounds",
        f"{duration(manifest['seconds'])} on {summary['device_name']}",
        manifest["started"].replace("T", " ").replace("+00:00", " UTC"),
        digest and f"model digest {digest[:16]}",
    ]
    return [tag("p", " · ".join(filter(None, facts)))]


def _results(summary: dict[str, Any]) -> str:
    splits: dict[str, dict[str, str]] = {}
    for section, form in ("data", ","), ("metrics", ".4f"):
        for split, values in summary.get(section, {}).items():
            cells = {key: format(value, form) for key, value in values.items() if value is not None}
            splits.setdefault(split, {}).update(cells)
    heads = list(dict.fromkeys(key for cells in splits.values() for key in cells))
    rows = [[split, *(cells.get(key, "-") for key in heads)] for split, cells in splits.items()]
    return tag("section", tag("h2", "Results"), table(["", *heads], rows)) if rows else ""


def _warnings(summary: dict[str, Any]) -> str:
    warnings = [text for key in _WARNINGS for text in summary.get(key) or ()]
    if not warnings:
        return ""
    items = tag("ul", *(tag("li", warning) for warning in warnings))
    return tag("section", tag("h2", "Warnings"), items, class_="warnings")


def _figures(heading: str, figures: list[Markup]) -> str:
    grid = tag("div", *figures, class_="figures")
    return tag("section", tag("h2", heading), grid) if figures else ""


def _figure(name: str, remark: str, chart: Markup) -> Markup:
    return tag("figure", tag("figcaption", tag("b", name), f" {remark}"), chart)


def _curves(history: dict[str, Any], model: Model | None) -> Iterator[Markup]:
    for split, curves in history.items():
        for name, values in curves.items() if isinstance(curves, dict) else ():
            kept = None
            if model is not None and model.best_round is not None:
                # The rounds that a continued model started with have no curve.
                kept = model.best_round + len(values) - len(model.forest) // model.task.outputs
            remark = f"on {split}" + (
                "" if kept is None else f", {kept + 1:,} of {len(values):,} rounds kept"
            )
            yield _figure(name, remark, learning_curve(name, values, kept))


def _spreads(run_folder: Path) -> Iterator[Markup]:
    """Of each split's first NDCG, or of its first ranking metric."""
    for split in _SPLITS:
        if not (folder := run_folder / "evaluation" / split).is_dir():
            continue
        evaluation = load_value(folder, Evaluation)
        for name in sorted(evaluation.by_query, key=lambda name: not name.startswith("ndcg"))[:1]:
            values, mean = evaluation.by_query[name], evaluation.means[name]
            if values.max() <= 1 + 1e-9:
                remark = f"mean {mean:.3f}, median {np.median(values):.3f}"
                yield _figure(split, remark, histogram(name, values, mean))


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
            yield _figure(name, "share of the total", chart)
