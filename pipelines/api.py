"""Runs a pipeline from Python, as the command does, and reads a run's results."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pipelines import config
from pipelines.config.column_names import literal, literal_mapping, takes_names
from pipelines.job import run_pipeline
from pipelines.records.locate import locate_run
from pipelines.records.terminal import TerminalProgress
from pipelines.records.tracking.tracker import active_run_id
from stages.core.errors import UserError
from stages.core.interrupts import keeps_ctrl_c


@dataclass(frozen=True)
class Run:
    """A finished run. It can be given wherever the path of its folder can.

    Attributes:
        run_id: The run's id, which is also its id in MLflow if it was tracked.
        folder: Where its model, report and other files are.
        device: What it ran on: `cpu` or `cuda`.
        model_digest: A digest of its trees, or None if it has no model.
        metrics: The final values, by split and then by metric: `metrics["test"]["ndcg@10"]`.
        history: The value after each round, by split and then by metric.
        summary: All of `summary.json`, such as `comparison`, `gate` and `promoted`.
        config: Its resolved settings, with credentials masked.
    """

    run_id: str
    folder: Path
    device: str
    model_digest: str | None
    metrics: dict[str, dict[str, float]]
    history: dict[str, dict[str, list[float]]] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    config: dict[str, Any] = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.folder)


@keeps_ctrl_c
def run(
    experiment: str | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    *,
    progress: bool = False,
) -> Run:
    """Runs a pipeline as the `rankline` command does, and returns its results.

    The run is tracked in MLflow only if an override sets a `tracking` key, or within an active run.

    Args:
        experiment: The name of a bundled experiment, such as `ltr_ndcg`, or of a file in
            `./experiments/`. None starts from the defaults.
        overrides: Config keys with their values, such as `{"tree.max_depth": 8}`, or the
            command's own `key=value` words.
        progress: Whether to show progress and warnings on stderr.

    Returns:
        The finished run. A gate that does not hold raises nothing: read `summary["gate"]`.

    Raises:
        UserError: If a setting or the data is refused, MLflow refuses the run, or a model that
            passed its gate cannot be promoted.
    """
    if isinstance(overrides, Mapping):
        words = [f"{key}={_spelt(key, value)}" for key, value in _flat(overrides).items()]
    else:
        words = [overrides] if isinstance(overrides, str) else list(overrides)
    if not (active_run_id() or any(word.lstrip("+").startswith("tracking.") for word in words)):
        words.append("tracking.enabled=false")
    if experiment is not None:
        words.insert(0, f"+experiment={experiment}")
    shown = TerminalProgress() if progress else None
    summary = run_pipeline(config.compose(words), shown, words=words)
    return open_run(summary["run_dir"])


def open_run(
    run: str | os.PathLike[str], home: str | Path = "runs", tracking_uri: str | None = None
) -> Run:
    """Reads the results of an earlier run.

    Args:
        run: Its id, a prefix that no other id has, or its folder.
        home: The folder that holds the runs.
        tracking_uri: The MLflow store from which to download a run that `home` lacks. By default
            `MLFLOW_TRACKING_URI`, or else the database in `home`.

    Returns:
        The run, as `run` returned it.

    Raises:
        UserError: If no run or several match, or the run did not finish.
    """
    folder = locate_run(os.fspath(run), home, tracking_uri)
    if not (folder / "summary.json").is_file():
        raise UserError(f"The run in {folder} did not finish, so it has no results.")
    summary, history, settings = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("summary", "history", "config")
    )
    del history["version"]
    facts = summary["device"], summary.get("model_digest"), summary.get("metrics", {})
    return Run(summary["run_id"], folder, *facts, history, summary, settings)


def _flat(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Opens sections, so that a key within one is checked by its full name."""
    flat: dict[str, Any] = {}
    for key, value in overrides.items():
        if isinstance(value, Mapping) and "." not in key:
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flat[key] = value
    return flat


def _spelt(key: str, value: Any) -> str:
    """A value in Hydra's grammar. Text stays text, whatever it holds."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    setting = config.bundled_settings().get(key)
    if isinstance(value, Mapping) and setting and takes_names(key, setting.hint):
        return literal_mapping({name: np.asarray(item).tolist() for name, item in value.items()})
    if isinstance(value, str | os.PathLike):
        return literal(os.fspath(value))
    if isinstance(value, list | tuple):
        return f"[{','.join(_spelt(key, item) for item in value)}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{name}:{_spelt(key, item)}" for name, item in value.items()) + "}"
    if value is None or isinstance(value, int | float):
        return "null" if value is None else repr(value)
    raise UserError(
        f"{key} takes text, a path, a number or a list, not a {type(value).__name__}. "
        "To train on data in memory, use rankline.Ranker."
    )
