"""Writes a resolved config as an experiment's file: what differs from a plain training command."""

from collections.abc import Collection, Mapping
from typing import Any

import yaml

from pipelines.config import CONF, bundled_file, bundled_settings
from pipelines.config.defaults import default_config, keys_read_by
from pipelines.records.credentials import without_credentials
from stages.core.params import Config

_HEADING = "# A search's winner. Copy it to experiments/NAME.yaml, and run +experiment=NAME.\n"
_OF_THE_MACHINE = {"device", "threads"}


def experiment_text(config: Config, chosen: Collection[str]) -> str:
    """The dotted keys in `chosen` are written even where they have their defaults."""
    read = keys_read_by(config["pipeline"]) - _OF_THE_MACHINE | {"seed", "pipeline"}
    pipeline = _training_pipeline() | {"name": config["pipeline"]["name"]}
    usual = default_config(bundled_settings()) | {"pipeline": pipeline}
    own = _changes({key: value for key, value in config.items() if key in read}, usual, chosen, "")
    text = yaml.safe_dump(without_credentials(own), sort_keys=False, allow_unicode=True)
    return _HEADING + text


def _changes(config: Config, usual: Config, chosen: Collection[str], prefix: str) -> dict[str, Any]:
    changes = {}
    for name, value in config.items():
        key, default = f"{prefix}{name}", usual.get(name, ...)
        if isinstance(value, Mapping) and isinstance(default, Mapping):
            if inner := _changes(value, default, chosen, f"{key}."):
                changes[name] = inner
        elif value != default or key in chosen:
            changes[name] = _as_text(value)
    return changes


def _as_text(value: Any) -> Any:
    """Keeps OmegaConf from reading a file's or a column's name as an interpolation."""
    if isinstance(value, Mapping):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_text, value))
    return value.replace("${", r"\${") if isinstance(value, str) else value


def _training_pipeline() -> dict[str, Any]:
    own = bundled_file(CONF / "pipeline" / "train.yaml")
    names = [entry.strip("/").partition("@")[0] for entry in own["defaults"] if entry != "_self_"]
    whole: dict[str, Any] = {"nodes": {}}
    for part in [*(bundled_file(CONF / f"{name}.yaml") for name in names), own]:
        whole |= part | {"nodes": whole["nodes"] | part.get("nodes", {})}
    return whole
