"""One run, from a resolved config to its folder and summary. Needs no Hydra."""

import os
import platform
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from pipelines.cache.files import file_digest, files_by_name
from pipelines.cache.folder import Cache
from pipelines.cache.forecast import drawing, forecast
from pipelines.cache.keys import Keys
from pipelines.content import digest
from pipelines.credentials import without_credentials
from pipelines.errors import UserError
from pipelines.graph import Node, RepeatNode
from pipelines.loop import Drain
from pipelines.params import Config
from pipelines.plan import Plan, plan_run, writable_folder
from pipelines.provenance import code_versions, library_versions
from pipelines.report import Findings, Report, plain
from pipelines.rng import Streams
from pipelines.runner import Caching, Kept, Outcome, Progress
from pipelines.stage import Device
from pipelines.status import Record, recording, settle_abandoned
from pipelines.store import write_json
from pipelines.tracking import Tracker, open_tracker

__all__ = ["Membership", "plan_run", "run_pipeline"]

RUN_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Membership:
    """What ties a run to the sweep that it is a job of."""

    parent: str
    name: str
    kept: Kept
    started: Callable[[str], None]
    """Hears the run's id."""


def run_pipeline(
    config: Config, progress: Progress | None = None, sweep: Membership | None = None
) -> dict[str, Any]:
    """Runs the pipeline of a plain, resolved config, writes its folder and returns its summary.

    A dry run writes nothing, and returns `dry_run`, a verdict by node, and `drawing`.
    """
    progress = progress or Progress()
    plan = plan_run(config)
    device = plan.open_device()
    if plan.settings.dry_run:
        return _dry_run(plan, device)
    home = writable_folder("home", plan.settings.home)
    summary_copy = Path(plan.settings.summary).expanduser() if plan.settings.summary else None
    if summary_copy:
        if summary_copy.is_dir():
            raise UserError(f"summary={summary_copy} is a folder; name a file.")
        writable_folder("summary", summary_copy.parent)
    cache, caching, kept = Cache(home, progress.say), None, sweep.kept if sweep else None
    if plan.cache.enabled:
        caching = Caching(cache, plan.cache.checkpoint_seconds, plan.report.excerpts, kept)
    memory = cache.file_memory if caching else None
    keys = plan.keys(device, memory)

    recorded = without_credentials(config)
    tracker = open_tracker(plan.tracking, home, progress.say)
    settle_abandoned(home, tracker, progress.say)
    manifest = _manifest(plan, device, keys) | ({"parent": sweep.parent} if sweep else {})
    family = (sweep.name, sweep.parent) if sweep else ()
    run_id = tracker.start({**recorded, "pipeline": plan.name}, *family)
    record = Record(home, home / run_id, progress.say)
    record.manifest = {"version": RUN_FORMAT_VERSION, "run_id": run_id, **manifest}
    with recording(record, home, tracker):
        if sweep:
            sweep.started(run_id)
        record.write_json("config.json", recorded)
        live = _LiveCurves(progress, plan.report, tracker, run_id)
        summary = _execute(plan, device, keys, caching, record, live)
        summary["tracking"] = tracker.location(run_id)
        record.write(partial(_write_summary, summary))
        # Pages read the manifest.
        record.mark("running")
        plan.report.write_pages(record.folder, progress.say)
        _digest_files(record)
        if summary_copy:
            write_json(summary_copy, summary)
    return summary


class _LiveCurves(Progress):
    """Passes everything on, and sends the report's curves to the tracker as they grow."""

    def __init__(self, inner: Progress, report: Report, tracker: Tracker, run_id: str) -> None:
        self._inner, self._report, self._tracker, self._run_id = inner, report, tracker, run_id

    def say(self, message: str) -> None:
        self._inner.say(message)

    def node_started(self, name: str, node: Node) -> None:
        self._curves = self._report.curves_of(name)
        self._inner.node_started(name, node)

    def drained(self, drain: Drain) -> None:
        self._inner.drained(drain)
        for curve, collected in self._curves.items():
            self._tracker.log_rounds(self._run_id, curve, drain.collected.get(collected, []))

    def node_ended(self) -> None:
        self._inner.node_ended()


def _dry_run(plan: Plan, device: Device) -> dict[str, Any]:
    cache = Cache(Path(plan.settings.home).expanduser()) if plan.cache.enabled else None
    keys = plan.keys(device)
    kept = plan.division.keep if plan.division else ()
    verdicts = forecast(plan.graph, keys, cache, device, plan.settings.eager, kept)
    return {"dry_run": verdicts, "drawing": drawing(plan.graph, verdicts)}


def _execute(
    plan: Plan,
    device: Device,
    keys: Keys,
    caching: Caching | None,
    record: Record,
    progress: Progress,
) -> dict[str, Any]:
    streams, found = Streams(plan.settings.seed), Findings()
    runner = plan.make_runner(
        plan.graph, device, streams, progress, plan.settings.eager, keys, caching
    )
    witness = _first_run_witness(plan.name, device, record.manifest["code"]["digests"])
    if not witness.exists():
        progress.say("First run: compiling the kernels as they are needed. Later runs reuse them.")
    began = time.perf_counter()
    try:
        with closing(runner.advance()) as finished:
            for name in finished:
                if outcome := runner.outcomes.get(name):
                    value = partial(runner.value, name)
                    plan.report.take(name, value, outcome.excerpts, found)
                    record.write(partial(plan.report.write_files, name, value, device))
    finally:
        record.manifest |= {
            "seconds": time.perf_counter() - began,
            "rng": streams.state(),
            "stages": {name: _digests(outcome) for name, outcome in runner.outcomes.items()},
        }
    with suppress(OSError):
        witness.parent.mkdir(parents=True, exist_ok=True)
        witness.touch()
    record.write_json("history.json", {"version": RUN_FORMAT_VERSION, **plain(found.curves)})
    return {
        "version": RUN_FORMAT_VERSION,
        "run_id": record.run_id,
        "run_dir": str(record.folder),
        "device": device.name,
        "device_name": getattr(device, "description", device.name),
        **runner.facts,
        **plan.report.summary(found),
        "stages": {name: _timing(outcome) for name, outcome in runner.outcomes.items()},
    }


def _digest_files(record: Record) -> None:
    record.manifest["files"] = {
        name: file_digest(path)
        for name, path in files_by_name(record.folder).items()
        if name != "manifest.json"
    }


def _write_summary(summary: dict[str, Any], folder: Path) -> None:
    summary["run_dir"] = str(folder)
    write_json(folder / "summary.json", summary)


def _manifest(plan: Plan, device: Device, keys: Keys) -> dict[str, Any]:
    return {
        "pipeline": plan.name,
        "status": "running",
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "working_directory": os.getcwd(),
        "device": device.name,
        "platform": platform.platform(),
        "code": code_versions(keys.code.values()),
        "libraries": library_versions(keys.code.values()),
        "inputs": keys.files,
        "graph": {name: _outline(node) for name, node in plan.graph.items()},
    }


def _outline(node: Node) -> dict[str, Any]:
    if isinstance(node, RepeatNode):
        body = {name: _outline(stage) for name, stage in node.body.items()}
        return {"stage": None, "reads": sorted(node.reads), "body": body}
    return {"stage": node.stage, "reads": sorted(node.reads)}


def _digests(outcome: Outcome) -> dict[str, Any]:
    rounds = {"rounds": outcome.round_digests} if outcome.round_digests else {}
    return {"digest": outcome.digest, **rounds}


def _timing(outcome: Outcome) -> dict[str, Any]:
    details = {"body_seconds": outcome.body_seconds, "resumed_rounds": outcome.resumed_rounds}
    given = {key: detail for key, detail in details.items() if detail}
    return {"status": outcome.status, "seconds": round(outcome.seconds, 6), **given}


def _first_run_witness(pipeline: str, device: Device, code: dict[str, str]) -> Path:
    """A file beside the compiled kernels, which exists once this code has run on this device."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    # numba compiles again for each place that the code is installed in.
    return Path(cache, "rankline", "has-run", digest([pipeline, device.name, code, __file__])[:16])
