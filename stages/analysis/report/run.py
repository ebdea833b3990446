"""Gathers what a run's report shows from the files in its folder."""

import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from stages.analysis.comparison.result import URGENCY
from stages.analysis.report.dag import lay_out
from stages.analysis.report.rendering import load_templates, write_page
from stages.analysis.report.search import trials_of
from stages.core.names import flattened
from stages.core.params import source_keys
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
_MAIN_SETTINGS = (
    *("model", "baseline", "init_model", "data.train", "data.valid", "data.test"),
    *("objective.*", "metrics", "rounds", "early_stopping_rounds", "seed", "tree.*", "sampling.*"),
    *(
        "relative.*",
        "blend.*",
        "stopping.*",
        "cuts.*",
        "cv.*",
        "tune.trials",
        "tune.seconds",
        "ablate.*",
    ),
)
_FEATURES_SHOWN = 12
_SEGMENTS_SHOWN = 20
# How a comparison marks its doubts, and how a warning says that the metrics are of seen data.
_DOUBT, _OVERSTATED = "Warning: ", "overstate the model"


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
    metrics, comparison = summary.get("metrics") or {}, summary.get("comparison") or {}
    tuning, ablation = summary.get("tuning") or {}, summary.get("ablation") or {}
    chosen = (tuning or ablation).get("settings", {})
    folds = [values for split, values in metrics.items() if split.startswith("fold_")]
    judged = (comparison.get("verdict") or {}).get("metric") or comparison.get("query_metric")
    write_page(
        path,
        "run.html",
        SPLITS=_SPLITS,
        summary=summary,
        config=config,
        manifest=manifest,
        history=history,
        model=model,
        search=search and trials_of(search),
        tuning=tuning,
        ablation=ablation,
        metrics=metrics,
        folds={name: [fold.get(name) for fold in folds] for name in metrics.get("held_out", ())},
        comparison=comparison,
        judged=judged,
        segments=_segments(comparison, judged) if judged and comparison["query_metric"] else {},
        by_segment=_by_segment(summary.get("segments") or {}),
        **_warnings(summary, comparison),
        results=_results(summary),
        spreads={split: _spread(found) for split, found in evaluations.items() if found.by_query},
        importance=_importance(model) if model else {},
        settings=_settings(config, manifest.get("command", ()), chosen),
        stages=lay_out(manifest["graph"], summary["stages"]),
    )


# The engine calls this beside the rounds, so that importing Jinja adds nothing to a run's time.
vars(write_report)["prepare"] = load_templates


def _read(file: Path) -> Plain:
    return json.loads(file.read_bytes()) if file.exists() else {}


def _segments(comparison: Plain, metric: str) -> dict[str, Plain]:
    """The most urgent, each with its difference in `metric` and its corrected p-value."""
    segments = comparison.get("segments") or ()
    ordered = sorted(segments, key=lambda s: (URGENCY.index(s["outcome"]), -s["queries"]))
    return {
        f"{s['column']} = {s['value']}": {
            **s["metrics"][metric],
            **s,
            "p_value": s["adjusted_p_value"],
        }
        for s in ordered[:_SEGMENTS_SHOWN]
    }


def _by_segment(segments: Plain) -> Plain | None:
    """The metrics of the largest segments, on the split that says most of the model."""
    for split in filter(segments.get, _SPLITS):
        rows = [(f"{c} = {v}", own) for c, of in segments[split].items() for v, own in of.items()]
        rows.sort(key=lambda row: -row[1]["queries"])
        more = len(rows[_SEGMENTS_SHOWN:])
        return {"split": split, "rows": dict(rows[:_SEGMENTS_SHOWN]), "more": more}
    return None


def _warnings(summary: Plain, comparison: Plain) -> dict[str, list[str]]:
    """The `doubts`, which undermine the verdict, and the other `warnings`.

    Each is given once, and none that the gate gives as a failure.
    """
    texts = [t for key in ("data_warnings", "warnings", "notes") for t in summary.get(key) or ()]
    texts += [*comparison.get("notes", ()), summary.get("init_model_warning")]
    texts += [] if "warnings" in summary else [summary.get("warning")]
    given = {*(comparison.get("gate") or {}).get("failures", ())}
    found: dict[str, list[str]] = {"doubts": [], "warnings": []}
    for text in filter(None, texts):
        if (bare := text.removeprefix(_DOUBT)) not in given:
            is_doubt = text.startswith(_DOUBT) or _OVERSTATED in text
            found["doubts" if is_doubt else "warnings"].append(bare)
            given.add(bare)
    return found


def _results(summary: Plain) -> dict[str, dict[str, str]]:
    """By split, its metrics and sizes."""
    rows: dict[str, dict[str, str]] = {}
    for part in "metrics", "data", "metrics_with_relevant":
        for split, values in (summary.get(part) or {}).items():
            row = rows.setdefault(split + ", with a relevant row" * part.endswith("relevant"), {})
            for key, value in values.items():
                if value is not None:
                    row[key] = format(value, "," if part == "data" or key == "queries" else ".4f")
    return rows


def _spread(evaluation: Evaluation) -> Plain:
    """How the first NDCG, or else the first ranking metric, varies from query to query."""
    name = min(evaluation.by_query, key=lambda name: not name.startswith("ndcg"))
    values = evaluation.by_query[name]
    order = np.argsort(values, kind="stable")
    return {"metric": name, "of": evaluation, "order": order, "median": np.median(values)}


def _importance(model: Model) -> dict[str, list[tuple[str, float]]]:
    """By measure, the leading features and their shares."""
    found = feature_importance(model)
    measures = {"Gain": found.total_gain, "Cover": found.total_cover, "Splits": found.splits}
    return {
        name: [(found.names[f], float(values[f] / values.sum())) for f in top if values[f] > 0]
        for name, values in measures.items()
        for top in [np.argsort(-values, kind="stable")[:_FEATURES_SHOWN]]
    }


def _settings(config: Plain, command: list[str], tuned: Plain) -> Plain:
    """Those that the pipeline read. The command's own lead, then those that shape a model."""
    read = {"seed", *_keys_read(config.get("pipeline"))}
    rest = flattened({key: value for key, value in config.items() if key in read})
    rest = {key: value for key, value in rest.items() if value not in (None, [], "")}
    named = {word.lstrip("+").partition("=")[0] for word in command}
    given = [key for key in rest if key in named and key not in tuned]
    shaping = [key for pattern in _MAIN_SETTINGS for key in rest if fnmatchcase(key, pattern)]
    main = {key: rest.pop(key) for key in dict.fromkeys(given + shaping)}
    return {"given": given, "tuned": tuned, "main": main, "rest": rest}


def _keys_read(spec: Any) -> Iterator[str]:
    for key, value in spec.items() if isinstance(spec, Mapping) else ():
        yield from source_keys(value) if key in ("params", "repeat") else _keys_read(value)
