"""One run, from a resolved config to its folder and summary. Needs no Hydra."""

import os
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines import RELEASE
from pipelines.cache.code import CodeReader
from pipelines.cache.dry_run import drawing, forecast
from pipelines.cache.files import file_digests, files_by_name
from pipelines.cache.folder import Cache
from pipelines.cache.keys import Keys, hash_inputs
from pipelines.graph.nodes import Node, RepeatNode, stage_nodes
from pipelines.graph.progress import Progress
from pipelines.records.credentials import without_credentials
from pipelines.records.naming import run_name
from pipelines.records.promotion import check_promotion, find_incumbent, promote_if_passed
from pipelines.records.provenance import code_versions, library_versions
from pipelines.records.registry import pin_versions
from pipelines.records.report import Findings, Report, plain
from pipelines.records.status import Record, settle_abandoned
from pipelines.records.tracking.process import tracking_process
from pipelines.records.tracking.tracker import open_tracker
from pipelines.runner.plan import Plan, plan_run, writable_folder
from pipelines.runner.runner import Caching, KeptValues, Outcome, Runner
from stages.core.content import digest
from stages.core.errors import UserError
from stages.core.loop import Drain
from stages.core.machine import machine_cache
from stages.core.names import mapping_at
from stages.core.params import Config
from stages.core.rng import Streams
from stages.core.stage import Device
from stages.core.store import write_json

if TYPE_CHECKING:
    from pipelines.tuning.searched import Searched

__all__ = ["Computed", "SweepContext", "compute_pipeline", "plan_run", "run_pipeline"]

RUN_FORMAT_VERSION = 1


@dataclass(frozen=True)
class SweepContext:
    """What ties a run to the sweep that it is a job of."""

    parent: Callable[[], str]
    """Gives the id of the sweep's run, for which it may have to wait."""
    name: str
    kept: KeptValues
    started: Callable[[str], None]
    """Hears the run's id, on any thread."""
    reader: CodeReader | None = None
    """What the earlier jobs found of the code."""
    looping: Callable[[], None] = lambda: None
    """Hears that the run is in a loop, where it mostly waits for the device."""


@dataclass(frozen=True)
class Computed:
    """A run whose graph has been run, and whose record is still to be finished."""

    results: dict[str, Any]
    """The summary, less the run's id and places."""
    finish: Callable[[], dict[str, Any]]
    """Completes the folder, delivers it and gives the summary. Any thread may call it, once."""


def run_pipeline(
    config: Config,
    progress: Progress | None = None,
    sweep: SweepContext | None = None,
    words: Sequence[str] = (),
) -> dict[str, Any]:
    """Runs the pipeline of a plain, resolved config, writes its folder and returns its summary.

    `words` are those of the command that gave the config, and name the run in MLflow.
    A dry run writes nothing, and returns `dry_run`, a verdict by node, and `drawing`.
    """
    return compute_pipeline(config, progress, sweep, words).finish()


def compute_pipeline(
    config: Config,
    progress: Progress | None = None,
    sweep: SweepContext | None = None,
    words: Sequence[str] = (),
) -> Computed:
    """The part of a run that needs the device. It never waits for MLflow, unless it fails."""
    is_tracked = mapping_at("tracking", config.get("tracking")).get("enabled", True)
    if is_tracked and not config.get("dry_run"):
        tracking_process().start()
    progress = progress or Progress()
    check_promotion(config, is_tracked, sweep is not None)
    config = pin_versions(config, progress.say)
    plan = plan_run(config)
    if tables := _pinned_tables(plan):
        config = {**config, "data": {**config["data"], **tables}}
        plan = plan_run(config)
    if plan.settings.dry_run:
        verdicts = _dry_run(plan, plan.open_device())
        return Computed(verdicts, lambda: verdicts)
    home = writable_folder("home", plan.settings.home)
    summary_copy = Path(plan.settings.summary).expanduser() if plan.settings.summary else None
    if summary_copy:
        if summary_copy.is_dir():
            raise UserError(f"summary={summary_copy} is a folder; name a file.")
        writable_folder("summary", summary_copy.parent)
    incumbent, searched, began = find_incumbent(config), None, time.time()
    if config["pipeline"].get("search"):
        searched = _search(plan, progress)
        config, plan = searched.config, plan_run(searched.config)
    search_seconds = time.time() - began
    cache, caching, kept = Cache(home, progress.say), None, sweep.kept if sweep else None
    if plan.cache.enabled:
        caching = Caching(cache, plan.cache.checkpoint_seconds, plan.report.excerpts, kept)
    # The files are hashed while the device is opened.
    inputs = hash_inputs(plan.graph, cache.file_memory if caching else None)
    device = plan.open_device()
    keys = plan.keys(device, inputs, sweep.reader if sweep else None)

    recorded = without_credentials(config)
    tracker = open_tracker(plan.tracking, home, progress.say)
    record, found = Record(home, home, tracker, progress.say), Findings()
    record.begin({"version": RUN_FORMAT_VERSION, **_manifest(plan, device, keys, began)})
    with record.guarded():
        record.manifest["command"] = words = without_credentials(words)
        name = sweep.name if sweep else run_name(words) or plan.name
        family = (sweep.parent, sweep.started) if sweep else ()
        tracker.open({**recorded, "pipeline": plan.name}, name, words, began, *family)
        record.later(record.write_json, "config.json", recorded)
        if not sweep:
            record.later(settle_abandoned, home, tracker, progress.say)
        live = _Tracked(progress, plan.report, found, record, sweep)
        results = _execute(plan, device, keys, caching, record, found, live)
        if searched:
            results |= searched.summary
            record.manifest["seconds"] += search_seconds
            record.write(searched.write_files)

    def write_results(summary: dict[str, Any], folder: Path) -> None:
        summary["run_dir"] = str(folder)
        write_json(folder / "summary.json", summary)
        if "promotion" in summary:
            plan.report.write_pages(folder, found, progress.say, ending=".html")
        else:
            # Pages read the manifest.
            record.write_manifest("running", folder)
            plan.report.write_pages(folder, found, progress.say)
        files = files_by_name(folder)
        files.pop("manifest.json", None)
        record.manifest["files"] = file_digests(files)

    def copy(summary: dict[str, Any]) -> None:
        if summary_copy:
            write_json(summary_copy, summary)

    def finish() -> dict[str, Any]:
        with record.guarded():
            record.write_json(
                "history.json", {"version": RUN_FORMAT_VERSION, **plain(found.curves)}
            )
            record.take_id()
            record.manifest["libraries"] |= tracker.libraries()
            record.manifest |= {"parent": sweep.parent()} if sweep else {}
            summary: dict[str, Any] = {
                "version": RUN_FORMAT_VERSION,
                "run_id": record.run_id,
                "run_dir": None,
            }
            summary |= results | {"tracking": tracker.location()}
            record.seal(partial(write_results, summary))
        try:
            copy(summary)
        finally:
            record.finish()
        # Only a model that MLflow already has can be registered.
        try:
            if plan.settings.promote:
                promote_if_passed(config, summary, incumbent, progress.say)
        finally:
            if "promotion" in summary:
                record.seal(partial(write_results, summary))
                tracker.amend(record.folder)
                copy(summary)
        return summary

    return Computed(results, finish)


def make_runner(plan: Plan, *arguments: Any) -> Runner:
    """Takes `Runner`'s arguments, and gives the runner for this machine or the plan's cluster."""
    if plan.placement is None:
        return Runner(*arguments)
    from pipelines.cluster.runner import ClusterRunner

    return ClusterRunner(plan.placement, plan.config, *arguments)


class _Tracked(Progress):
    """Passes everything on, sends curves as they grow, and stops a run that MLflow refuses."""

    def __init__(
        self,
        inner: Progress,
        report: Report,
        found: Findings,
        record: Record,
        sweep: SweepContext | None,
    ) -> None:
        self._inner, self._report, self._record, self._sweep = inner, report, record, sweep
        self._found, self._tracker, self._has_looped = found, record.tracker, False

    def say(self, message: str) -> None:
        self._inner.say(message)

    def node_started(self, name: str, node: Node) -> None:
        self._tracker.check()
        self._curves = self._report.curves_of(name)
        self._inner.node_started(name, node)

    def drained(self, drain: Drain) -> None:
        if not self._has_looped:
            # Only in a loop has the interpreter time to spare.
            self._has_looped = True
            self._record.later(self._report.prepare_pages)
        if self._sweep:
            self._sweep.looping()
        self._inner.drained(drain)
        self._tracker.check()
        earlier = self._found.entries.get(("earlier_rounds",)) or 0
        for curve, collected in self._curves.items():
            self._tracker.log_rounds(curve, drain.collected.get(collected, []), earlier)

    def node_ended(self) -> None:
        self._inner.node_ended()


def _search(plan: Plan, progress: Progress) -> "Searched":
    """Each kind is imported only when needed, as Optuna is slow to load."""
    if "propose" in mapping_at("pipeline.search", plan.config["pipeline"]["search"]):
        from pipelines.tuning.ablation import run_ablation

        return run_ablation(plan, progress)
    from pipelines.tuning.search import run_search

    return run_search(plan, progress)


def _pinned_tables(plan: Plan) -> dict[str, Any]:
    """The `data` keys that name a versioned table, with its present version, for replay."""
    pinned: dict[str, Any] = {}
    for stage in stage_nodes(plan.graph):
        pinned |= getattr(stage.params, "pinned_data", dict)()
    return pinned


def _dry_run(plan: Plan, device: Device) -> dict[str, Any]:
    cache = Cache(Path(plan.settings.home).expanduser()) if plan.cache.enabled else None
    keys = plan.keys(device)
    kept = plan.placement.keep if plan.placement else ()
    verdicts = forecast(plan.graph, keys, cache, device, plan.settings.eager, kept)
    return {"dry_run": verdicts, "drawing": drawing(plan.graph, verdicts)}


def _execute(
    plan: Plan,
    device: Device,
    keys: Keys,
    caching: Caching | None,
    record: Record,
    found: Findings,
    progress: Progress,
) -> dict[str, Any]:
    streams = Streams(plan.settings.seed)
    runner = make_runner(
        plan, plan.graph, device, streams, progress, plan.settings.eager, keys, caching
    )
    marker = _has_run_marker(plan.name, device, record.manifest["code"]["digests"])
    if not marker.exists():
        progress.say("First run: compiling the kernels as they are needed. Later runs reuse them.")
        device.compile_ahead(record.manifest["code"]["files"])
    began = time.perf_counter()
    try:
        with closing(runner.advance()) as finished:
            for name in finished:
                if outcome := runner.outcomes.get(name):
                    value = partial(runner.value, name)
                    plan.report.take(name, value, outcome.excerpts, found)
                    plan.report.write_files(name, value, device, record, found)
    finally:
        record.manifest |= {
            "seconds": time.perf_counter() - began,
            "inputs": keys.files,
            "rng": streams.state(),
            "stages": {name: outcome.record for name, outcome in runner.outcomes.items()},
        }
    with suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return {
        "device": device.name,
        "device_name": getattr(device, "description", device.name),
        **runner.facts,
        **plan.report.summary(found),
        "stages": {name: _timing(outcome) for name, outcome in runner.outcomes.items()},
    }


def _manifest(plan: Plan, device: Device, keys: Keys, began: float) -> dict[str, Any]:
    return {
        "pipeline": plan.name,
        "status": "running",
        "started": datetime.fromtimestamp(began, UTC).isoformat(timespec="seconds"),
        "working_directory": os.getcwd(),
        "device": device.name,
        "platform": platform.platform(),
        "code": code_versions(keys.code.values()),
        "libraries": library_versions(keys.code.values()),
        "release": RELEASE,
        "graph": {name: _outline(node) for name, node in plan.graph.items()},
    }


def _outline(node: Node) -> dict[str, Any]:
    if isinstance(node, RepeatNode):
        body = {name: _outline(stage) for name, stage in node.body.items()}
        return {"stage": None, "reads": sorted(node.reads), "body": body}
    return {"stage": node.stage, "reads": sorted(node.reads)}


def _timing(outcome: Outcome) -> dict[str, Any]:
    details = {"body_seconds": outcome.body_seconds, "resumed_rounds": outcome.resumed_rounds}
    given = {key: detail for key, detail in details.items() if detail}
    return {"status": outcome.status, "seconds": round(outcome.seconds, 6), **given}


def _has_run_marker(pipeline: str, device: Device, code: dict[str, str]) -> Path:
    """A file beside the compiled kernels, which exists once this code has run on this device."""
    return machine_cache() / "has-run" / digest([pipeline, device.name, code])[:16]
