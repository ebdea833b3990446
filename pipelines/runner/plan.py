"""Checks a resolved config, as far as that needs no data."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pipelines.cache.code import CodeReader
from pipelines.cache.files import InputFiles
from pipelines.cache.keys import Keys
from pipelines.graph.nodes import Graph
from pipelines.graph.wiring import build_graph
from pipelines.records.locate import with_located_runs
from pipelines.records.report import Report
from pipelines.runner.placement import Placement, place_nodes
from pipelines.settings import CacheSettings, RunSettings, TrackingSettings
from stages.core.errors import UserError
from stages.core.names import checked_keys, import_function
from stages.core.params import Config, arguments_for, build_params, settings_of
from stages.core.stage import Device


@dataclass(frozen=True)
class Plan:
    """A config that has passed its checks, with the graph and the report built from it."""

    name: str
    settings: RunSettings
    cache: CacheSettings
    tracking: TrackingSettings
    backend: Callable[..., Device]
    backend_options: dict[str, Any]
    graph: Graph
    report: Report
    placement: Placement | None
    config: Config

    def open_device(self) -> Device:
        return self.backend(**self.backend_options)

    def keys(
        self,
        device: Device,
        inputs: InputFiles | None = None,
        reader: CodeReader | None = None,
    ) -> Keys:
        keys = Keys(self.graph, self.backend, device.name, self.settings.seed, inputs, reader)
        if self.placement is not None:
            files = self.placement.code(self.graph)
            for name in self.placement.on_workers:
                keys.code[name].files |= files
        return keys


def plan_run(config: Config) -> Plan:
    spec = checked_keys(
        "pipeline",
        config.get("pipeline"),
        ["name", "backend", "nodes"],
        ["report", "workers", "copies", "members", "search"],
    )
    backend = checked_keys("pipeline.backend", spec["backend"], ["factory"], ["params"])
    factory = import_function("pipeline.backend.factory", backend["factory"])
    options = arguments_for(factory, backend.get("params"), config, "pipeline.backend.params")
    placement = place_nodes(spec, config)
    locate = partial(with_located_runs, config=config)
    sections = {name: spec.get(name) for name in ("copies", "members")}
    graph = build_graph(spec["nodes"], config, "pipeline.nodes", locate, **sections)
    if placement is not None:
        placement = placement.with_members(graph)
        placement.check(graph)
    return Plan(
        str(spec["name"]),
        build_params(RunSettings, list(settings_of(RunSettings)), config, "config"),
        build_params(CacheSettings, "cache", config, "config"),
        build_params(TrackingSettings, "tracking", config, "config"),
        factory,
        options,
        graph,
        Report(spec.get("report"), graph),
        placement,
        config,
    )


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
