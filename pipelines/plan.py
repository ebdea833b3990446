"""Checks a resolved config, as far as that needs no data."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipelines.cache.keys import Keys
from pipelines.cluster.division import Division, divide
from pipelines.errors import UserError
from pipelines.graph import Graph, build_graph
from pipelines.names import checked_keys, import_function
from pipelines.params import Config, arguments_for, build_params, settings_of
from pipelines.report import Report
from pipelines.runner import Runner
from pipelines.settings import CacheSettings, RunSettings, TrackingSettings
from pipelines.stage import Device


@dataclass(frozen=True)
class Plan:
    name: str
    settings: RunSettings
    cache: CacheSettings
    tracking: TrackingSettings
    backend: Callable[..., Device]
    backend_options: dict[str, Any]
    graph: Graph
    report: Report
    division: Division | None
    make_runner: Callable[..., Runner]

    def open_device(self) -> Device:
        return self.backend(**self.backend_options)

    def keys(self, device: Device, file_memory: Path | None = None) -> Keys:
        keys = Keys(self.graph, self.backend, device.name, self.settings.seed, file_memory)
        if self.division is not None:
            files = self.division.code(self.graph)
            for name in self.division.on_workers:
                keys.code[name].files |= files
        return keys


def plan_run(config: Config) -> Plan:
    spec = checked_keys(
        "pipeline", config.get("pipeline"), ["name", "backend", "nodes"], ["report", "workers"]
    )
    backend = checked_keys("pipeline.backend", spec["backend"], ["factory"], ["params"])
    factory = import_function("pipeline.backend.factory", backend["factory"])
    options = arguments_for(factory, backend.get("params"), config, "pipeline.backend.params")
    division = divide(spec, config)
    graph = build_graph(spec["nodes"], config)
    return Plan(
        str(spec["name"]),
        build_params(RunSettings, list(settings_of(RunSettings)), config, "config"),
        build_params(CacheSettings, "cache", config, "config"),
        build_params(TrackingSettings, "tracking", config, "config"),
        factory,
        options,
        graph,
        Report(spec.get("report"), graph),
        division,
        Runner if division is None else _cluster_runner(division, graph, config),
    )


def _cluster_runner(division: Division, graph: Graph, config: Config) -> Callable[..., Runner]:
    division.check(graph)
    if find_spec("distributed") is None:
        raise UserError("cluster=dask needs Dask; install Rankline's dask extra.")
    from pipelines.cluster.runner import ClusterRunner

    return partial(ClusterRunner, division, config)


def writable_folder(key: str, path: str | Path) -> Path:
    """Makes the folder that the config's `key` names."""
    folder = Path(path).expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"{key}: cannot make {folder} ({error.strerror}); choose another."
        ) from error
    if not os.access(folder, os.W_OK):
        raise UserError(f"{key}: cannot write in {folder}; choose another folder.")
    return folder
