"""A sweep's parent run, the jobs' reports to it, and its leaderboard. Needs no Hydra."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pipelines.credentials import without_credentials
from pipelines.errors import UserError
from pipelines.job import Membership, run_pipeline
from pipelines.names import flattened, import_function, suggestion
from pipelines.params import Config, build_params
from pipelines.plan import writable_folder
from pipelines.runner import Kept, Progress
from pipelines.settings import SweepSettings, TrackingSettings
from pipelines.status import Record, recording, settle_abandoned
from pipelines.store import read_json, write_json
from pipelines.tracking import open_tracker

LEADERBOARD_VERSION = 1
# Every launcher hands its workers the environment.
_VARIABLE = "RANKLINE_SWEEP"
_RANKED_SPLITS = ("held_out", "valid", "test", "train")
_kept: Kept = {}


@dataclass
class Job:
    number: int
    overrides: list[str]
    status: str = "killed"
    """Until it reports otherwise."""
    run_id: str | None = None
    error: str | None = None
    metric: str | None = None
    higher_is_better: bool = True
    score: float | None = None
    measure: dict[str, Any] = field(default_factory=dict)


class Sweep:
    """The launching process's side."""

    def __init__(self, config: Config, overrides: list[str], progress: Progress) -> None:
        self._home, self._say = writable_folder("home", config["home"]), progress.say
        settings = build_params(TrackingSettings, "tracking", config, "config")
        self._tracker = open_tracker(settings, self._home, self._say)
        self._overrides = overrides
        self.leaderboard: dict[str, Any] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Jobs that start within the block are its children. It fails if any of them does."""
        settle_abandoned(self._home, self._tracker, self._say)
        command = " ".join(without_credentials(self._overrides))
        run_id = self._tracker.start({"sweep": command}, f"sweep {command}")
        record = Record(self._home, self._home / "sweeps" / run_id, self._say)
        record.manifest = {"version": LEADERBOARD_VERSION, "run_id": run_id, "sweep": command}
        with recording(record, self._home, self._tracker):
            os.environ[_VARIABLE] = json.dumps([str(record.folder), self._overrides])
            try:
                yield
            finally:
                del os.environ[_VARIABLE]
                _kept.clear()
                settle_abandoned(self._home, self._tracker, self._say)
                self.leaderboard = self._ranked(record)
                record.write_json("leaderboard.json", self.leaderboard)
            jobs = self.leaderboard["jobs"]
            if unfinished := sum(job["status"] != "finished" for job in jobs):
                raise UserError(
                    f"{unfinished} of {len(jobs)} jobs did not finish. "
                    "Mend what stopped them and run the sweep again; it does only what is missing."
                )

    def _ranked(self, record: Record) -> dict[str, Any]:
        jobs = [Job(**read_json(path)) for path in record.folder.glob("jobs/[!.]*.json")]
        jobs.sort(key=_rank)
        finished = [job.run_id for job in jobs if job.run_id and job.status == "finished"]
        return {
            "version": LEADERBOARD_VERSION,
            "run_id": record.run_id,
            "run_dir": str(record.folder),
            "tracking": self._tracker.location(record.run_id),
            "comparison_page": self._tracker.comparison_page(finished) if finished else None,
            "jobs": list(map(asdict, jobs)),
            "warnings": _unlike_scores([job for job in jobs if job.metric]),
        }


class SweepJob:
    """A worker's side. It reports through a file, since launchers differ in what they pass back."""

    def __init__(self, number: int, overrides: list[str]) -> None:
        folder, shared = json.loads(os.environ[_VARIABLE])
        self._parent = Path(folder)
        self.job = Job(number, without_credentials(overrides))
        self.name = " ".join(word for word in self.job.overrides if word not in shared)
        self._report()

    def run(self, config: Config, progress: Progress) -> dict[str, Any]:
        settings = build_params(SweepSettings, "sweep", config, "config")
        name = self.name or f"job {self.job.number}"
        membership = Membership(self._parent.name, name, _kept, self._started)
        summary = run_pipeline(config, progress, membership)
        self._score(flattened(summary.get("metrics", {})), settings)
        if settings.measure and self.job.metric:
            measure_of = import_function("sweep.measure", settings.measure)
            self.job.measure = measure_of(Path(summary["run_dir"]), self.job.metric)
        self.job.status = "finished"
        self._report()
        return summary

    def failed(self, message: str) -> None:
        self.job.status, self.job.error = "failed", without_credentials(message)
        self._report()

    def _score(self, metrics: Mapping[str, Any], settings: SweepSettings) -> None:
        held_out = (
            key for split in _RANKED_SPLITS for key in metrics if key.startswith(f"{split}.")
        )
        metric = settings.metric or next(held_out, next(iter(metrics), None))
        if metric is None:
            return
        if metric not in metrics:
            raise UserError(f"sweep.metric: there is no {metric}. {suggestion(metric, metrics)}")
        higher = settings.higher_is_better
        if isinstance(higher, str):
            higher = import_function("sweep.higher_is_better", higher)(metric.partition(".")[2])
        self.job.metric, self.job.score = metric, metrics[metric]
        self.job.higher_is_better = bool(higher)

    def _started(self, run_id: str) -> None:
        self.job.run_id = run_id
        self._report()

    def _report(self) -> None:
        write_json(self._parent / "jobs" / f"{self.job.number}.json", asdict(self.job))


def _unlike_scores(jobs: list[Job]) -> list[str]:
    differing = {
        key
        for job in jobs
        for key, value in job.measure.items()
        if jobs[0].measure.get(key) != value
    }
    if len({job.metric for job in jobs}) > 1:
        differing = {"the metric"}
    return [
        f"The jobs differ in {key}, so their scores are not one measure and the order misleads."
        for key in sorted(differing)
    ]


def _rank(job: Job) -> tuple[bool, bool, str, float, int]:
    score = (job.score or 0.0) * (-1 if job.higher_is_better else 1)
    return job.status != "finished", job.score is None, job.metric or "", score, job.number
