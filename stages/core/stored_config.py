"""Reads a stored run's config in today's terms, whichever release wrote it.

When you rename a stage that a graph in conf/ names, or change a default, add a line here.
"""

from pathlib import Path
from typing import Any

from stages.core.names import mapping_at
from stages.core.store import read_json

RENAMED = {
    "stages.backend": "stages.core.backend",
    "stages.comparison": "stages.analysis.comparison",
    "stages.comparison.deal_folds": "stages.analysis.cross_validation.deal_folds",
    "stages.examples": "stages.ingest.examples",
    "stages.explain": "stages.model.explain",
    "stages.export": "stages.model.export",
    "stages.export.initial_scores": "stages.model.continuing.initial_scores",
    "stages.export.join_models": "stages.model.continuing.join_models",
    "stages.export.read_initial": "stages.model.continuing.read_initial",
    "stages.ingest.label_rules": "stages.objective.label_rules",
    "stages.memory": "stages.growth.memory",
    "stages.memory.read_test": "stages.ingest.limited.read_test",
    "stages.memory.read_train": "stages.ingest.limited.read_train",
    "stages.memory.read_valid": "stages.ingest.limited.read_valid",
    "stages.objective.adapt_leaves": "stages.growth.adapt_leaves",
    "stages.predict": "stages.model.predict",
    "stages.report": "stages.analysis.report",
    "stages.serving": "stages.model.serving",
}
"""A stage, or a module of stages, and its name today. The longest match decides."""

EARLIER_DEFAULTS: dict[str, Any] = {
    "data.literal_text": True,
    "data.offsets": False,
    "data.split_by": "shuffle",
    "evaluation.ties": "input",
    "memory.over_limit": "warn",
    "objective.rescale": False,
    "sampling.colsample_bylevel": 1.0,
    "sampling.colsample_bynode": 1.0,
    "sampling.colsample_bytree": 1.0,
    "sampling.subsample": 1.0,
    "tree.constrain_refits": False,
    "tree.constraint_base": 0,
}
"""What 0.1 did, by the key that now says otherwise. It is filled in where a run lacks the key."""


def read_config(run_folder: Path) -> dict[str, Any]:
    """The run's config.json, with today's stage names and the settings that it went by unsaid."""
    config = read_json(run_folder / "config.json")
    if "release" in read_json(run_folder / "manifest.json"):  # Only those of 0.1 do not say.
        return config
    config["pipeline"] = _renamed(config.get("pipeline"))
    for key, value in EARLIER_DEFAULTS.items():
        section, name = key.split(".")
        config[section] = {name: value, **mapping_at(section, config.get(section))}
    return config


def _renamed(entry: Any) -> Any:
    if isinstance(entry, dict):
        return {key: _renamed(value) for key, value in entry.items()}
    start = entry if isinstance(entry, str) else ""
    while start and start not in RENAMED:
        start = start.rpartition(".")[0]
    return RENAMED[start] + entry.removeprefix(start) if start else entry
