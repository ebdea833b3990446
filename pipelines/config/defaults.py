"""Derives the config's keys and defaults from the stages that the pipelines name."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_type_hints

from pipelines.settings import (
    CacheSettings,
    ClusterSettings,
    RunSettings,
    SweepSettings,
    TrackingSettings,
)
from stages.core.names import import_function
from stages.core.params import REQUIRED, Setting, config_keys, settings_of, source_keys


def declared_settings(pipelines: Iterable[Mapping[str, Any]]) -> dict[str, Setting]:
    """Every setting of the engine and of these pipelines, by dotted key."""
    settings: dict[str, Setting] = {}
    for pipeline in pipelines:
        for spec in _mappings(pipeline):
            if not source_keys(spec.get("params")):
                continue
            if "factory" in spec:
                target = import_function("pipeline.backend", spec["factory"])
            else:
                target = get_type_hints(import_function("pipeline", spec["stage"]))["params"]
            settings = settings | config_keys(target, spec["params"]) | settings
    return (
        settings
        | settings_of(RunSettings)
        | config_keys(CacheSettings, "cache")
        | config_keys(ClusterSettings, "cluster")
        | config_keys(SweepSettings, "sweep")
        | config_keys(TrackingSettings, "tracking")
    )


def default_config(settings: Mapping[str, Setting]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for key, setting in settings.items():
        section, _, name = key.rpartition(".")
        (config.setdefault(section, {}) if section else config)[name] = _plain(setting.default)
    return config


def keys_read_by(pipeline: Mapping[str, Any]) -> set[str]:
    """The top-level keys that a pipeline's `params` and `repeat` entries name."""
    return {
        key
        for spec in _mappings(pipeline)
        for entry in ("params", "repeat")
        for key in source_keys(spec.get(entry))
    }


def _mappings(tree: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(tree, Mapping):
        yield tree
        for key, value in tree.items():
            if key != "params":
                yield from _mappings(value)


def _plain(default: Any) -> Any:
    if default is REQUIRED:
        return None
    if isinstance(default, tuple | list):
        return [_plain(item) for item in default]
    if dataclasses.is_dataclass(default):
        return {name: _plain(value) for name, value in vars(default).items()}
    return str(default) if isinstance(default, Path) else default
