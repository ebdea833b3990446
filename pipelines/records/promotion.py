"""Registers a model that has passed its gate, and moves an alias to it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipelines.records.credentials import without_credentials
from pipelines.records.locate import locate_model
from pipelines.records.registry import SCHEME, Registry, name_and_alias
from pipelines.records.tracking.descriptions import of_version
from stages.core.errors import UserError
from stages.core.params import Config
from stages.core.store import read_json

_MODEL = "model.json"


def check_promotion(config: Config, is_tracked: bool, in_sweep: bool) -> None:
    """Before any work, so that a week's training does not end in a refusal."""
    if (target := config.get("promote")) is None:
        return
    name_and_alias(str(target))
    gate = config.get("compare") or {}
    if not (gate.get("require") or gate.get("segment_require")):
        raise UserError("promote needs a gate to pass. Set compare.require, and a baseline.")
    if not is_tracked:
        raise UserError("promote registers the model in MLflow. Set tracking.enabled=true.")
    if in_sweep:
        raise UserError(
            "The jobs of a sweep would each move the alias. Remove promote, and then promote "
            "the best run with pipeline=compare."
        )


def find_incumbent(config: Config) -> str | None:
    """The version that this job may replace. Asked before any work, and after `pin_versions`."""
    if (target := config.get("promote")) is None:
        return None
    return Registry(config).incumbent(target, config.get("baseline"))


def promote_if_passed(
    config: Config, summary: dict[str, Any], incumbent: str | None, say: Callable[[str], None]
) -> None:
    """Adds to `summary` what happened, as `promotion`, and any new version's URI, as `promoted`."""
    gate, target = summary.get("gate"), config["promote"]
    if gate is None:
        raise UserError("promote needs a gate to pass, and this pipeline has none. Remove it.")
    run = _run_of_model(config, Path(summary["run_dir"]))
    run_id = read_json(run / "manifest.json")["run_id"]
    if not gate["holds"]:
        summary["promotion"] = f"Not promoted: {target} stays as it was."
        return say(summary["promotion"])
    baseline = config.get("baseline") or summary["comparison"]["baseline"]
    judged = f"It was judged against {without_credentials(baseline)}."
    try:
        done = Registry(config).promote(target, run_id, incumbent, of_version(summary, judged))
    except UserError as error:
        summary["promotion"] = str(error)
        raise
    former = f", in place of version {done['former']}" if done["former"] else ""
    summary["promoted"] = f"{SCHEME}{name_and_alias(target)[0]}/{done['version']}"
    summary["promotion"] = f"Promoted: {target} has version {done['version']}{former}. {judged}"
    say(summary["promotion"])


def _run_of_model(config: Config, folder: Path) -> Path:
    """The run that this one trained, or else the one that it judged."""
    with suppress(UserError):
        if not (folder / _MODEL).is_file():
            folder = locate_model(str(config.get("model")), config)
    if not (folder / _MODEL).is_file():
        raise UserError(
            f"promote needs a run's model, and model={config.get('model')} is not one. "
            "pipeline=import makes a run of a model file."
        )
    return folder
