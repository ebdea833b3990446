"""One run, from a resolved config to its folder and summary. Needs no Hydra."""

import os
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from pipelines.content import digest
from pipelines.errors import UserError
from pipelines.graph import Graph, build_graph, stage_nodes
from pipelines.names import checked_keys, import_function
from pipelines.params import Config, arguments_for, build_params, settings_of
from pipelines.provenance import code_versions, library_versions, without_credentials
from pipelines.report import Findings, Report, plain
from pipelines.rng import Streams
from pipelines.runner import Outcome, Progress, Runner
from pipelines.settings import RunSettings, TrackingSettings
from pipelines.stage import Device
from pipelines.store import write_json
from pipelines.tracking import open_tracker

RUN_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Plan:
    """A config that has passed every check that needs no data."""

    name: str
    settings: RunSettings
    tracking: TrackingSettings
    open_device: Callable[[], Device]
    graph: Graph
    report: Report


def plan_run(config: Config) -> Plan:
    spec = checked_keys(
        "pipeline", config.get("pipeline"), ["name", "backend", "nodes"], ["report"]
    )
    backend = checked_keys("pipeline.backend", spec["backend"], ["factory"], ["params"])
    factory = import_function("pipeline.backend.factory", backend["factory"])
    options = arguments_for(factory, backend.get("params"), config, "pipeline.backend.params")
    graph = build_graph(spec["nodes"], config)
    return Plan(
        str(spec["name"]),
        build_params(RunSettings, list(settings_of(RunSettings)), config, "config"),
        build_params(TrackingSettings, "tracking", config, "config"),
        partial(factory, **options),
        graph,
        Report(spec.get("report"), graph),
    )


def run_pipeline(config: Config, progress: Progress | None = None) -> dict[str, Any]:
    """Runs the pipeline of a plain, resolved config, writes its folder and returns its summary."""
    progress = progress or Progress()
    plan = plan_run(config)
    device = plan.open_device()
    home = Path(plan.settings.home).expanduser().resolve()
    _make_folder("home", home)
    summary_copy = Path(plan.settings.summary).expanduser() if plan.settings.summary else None
    if summary_copy:
        if summary_copy.is_dir():
            raise UserError(f"summary={summary_copy} is a folder; name a file.")
        _make_folder("summary", summary_copy.parent)

    recorded = without_credentials(config)
    tracker = open_tracker(plan.tracking, home, progress.say)
    with tracker.run(recorded) as run_id:
        folder = home / run_id
        write_json(folder / "config.json", recorded)
        summary, manifest, curves = _execute(plan, device, folder, progress)
        summary["tracking"] = tracker.location()
        write_json(folder / "summary.json", summary)
        if summary_copy:
            write_json(summary_copy, summary)
        plan.report.write_pages(folder, progress.say)
        tracker.log_results(summary, manifest, curves, folder)
    return summary


def _execute(
    plan: Plan, device: Device, folder: Path, progress: Progress
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    streams, found = Streams(plan.settings.seed), Findings()
    runner = Runner(plan.graph, device, streams, progress, plan.settings.eager)
    code = code_versions(node.stage for node in stage_nodes(plan.graph))
    witness = _first_run_witness(plan.name, device, code["digests"])
    if not witness.exists():
        progress.say("First run: compiling the kernels as they are needed. Later runs reuse them.")
    started, began = datetime.now(UTC), time.perf_counter()
    status = "failed"
    try:
        for name, value in runner.run():
            plan.report.take(name, value, found, folder, device)
            del value
        status = "finished"
    except KeyboardInterrupt:
        status = "killed"
        raise
    finally:
        manifest = {
            "version": RUN_FORMAT_VERSION,
            "run_id": folder.name,
            "pipeline": plan.name,
            "status": status,
            "started": started.isoformat(timespec="seconds"),
            "seconds": time.perf_counter() - began,
            "working_directory": os.getcwd(),
            "device": device.name,
            "platform": platform.platform(),
            "code": code,
            "libraries": library_versions(),
            "rng": streams.state(),
            "stages": {name: _digests(outcome) for name, outcome in runner.outcomes.items()},
        }
        write_json(folder / "manifest.json", manifest)
    with suppress(OSError):
        witness.parent.mkdir(parents=True, exist_ok=True)
        witness.touch()
    write_json(folder / "history.json", {"version": RUN_FORMAT_VERSION, **plain(found.curves)})
    summary = {
        "version": RUN_FORMAT_VERSION,
        "run_id": folder.name,
        "run_dir": str(folder),
        "device": device.name,
        "device_name": getattr(device, "description", device.name),
        **plan.report.summary(found),
        "stages": {name: _timing(outcome) for name, outcome in runner.outcomes.items()},
    }
    return summary, manifest, found.curves


def _digests(outcome: Outcome) -> dict[str, Any]:
    rounds = {"rounds": outcome.round_digests} if outcome.round_digests else {}
    return {"digest": outcome.digest, **rounds}


def _timing(outcome: Outcome) -> dict[str, Any]:
    body = {"body_seconds": outcome.body_seconds} if outcome.body_seconds else {}
    return {"status": outcome.status, "seconds": round(outcome.seconds, 6), **body}


def _first_run_witness(pipeline: str, device: Device, code: dict[str, str]) -> Path:
    """A file beside the compiled kernels, which exists once this code has run on this device."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "rankline", "has-run", digest([pipeline, device.name, code])[:16])


def _make_folder(key: str, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"{key}: cannot make {folder} ({error.strerror}); choose another."
        ) from error
    if not os.access(folder, os.W_OK):
        raise UserError(f"{key}: cannot write in {folder}; choose another folder.")
