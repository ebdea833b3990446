"""A sweep's parent run, the jobs' reports to it, and its leaderboard. Needs no Hydra."""

import json
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from pipelines.cache.code import CodeReader
from pipelines.graph.progress import Progress
from pipelines.job import SweepContext, compute_pipeline
from pipelines.records.credentials import without_credentials
from pipelines.records.naming import settings_in, short_name, sweep_name
from pipelines.records.report import write_page
from pipelines.records.status import Record, reason, settle_abandoned
from pipelines.records.tracking.keys import first_held_out
from pipelines.records.tracking.tracker import open_tracker
from pipelines.runner.plan import writable_folder
from pipelines.runner.runner import KeptValues
from pipelines.settings import SweepSettings, TrackingSettings
from stages.core.errors import UserError
from stages.core.names import flattened, import_function, suggestion
from stages.core.params import Config, build_params
from stages.core.store import read_json, write_json

LEADERBOARD_VERSION = 1
# Every launcher hands its workers the environment.
_VARIABLE = "RANKLINE_SWEEP"
_REPORT = "stages.analysis.report.write_sweep_report"
_FINISHING_THREADS = 3
# Each holds its model in memory.
_MOST_UNFINISHED = 32
_MOST_SECONDS_PUT_OFF = 0.5
_kept: KeptValues = {}
_reader = CodeReader([])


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

    current: ClassVar["Sweep | None"] = None
    """The one that is running, if its jobs run in this process."""

    def __init__(
        self, config: Config, overrides: list[str], progress: Progress, is_local: bool = False
    ) -> None:
        """`is_local` says that every job will run in this process."""
        self._home, self._say = writable_folder("home", config["home"]), progress.say
        settings = build_params(TrackingSettings, "tracking", config, "config")
        self.tracker = open_tracker(settings, self._home, self._say)
        self._overrides, self._is_local = overrides, is_local
        self._finishers = ThreadPoolExecutor(_FINISHING_THREADS, "finish")
        self._unfinished: deque[Future[None]] = deque()
        self._is_free = threading.Event()
        self.leaderboard: dict[str, Any] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Jobs that start within the block are its children. It fails if any of them does."""
        command = " ".join(without_credentials(self._overrides))
        record = Record(self._home, self._home / "sweeps", self.tracker, self._say)
        record.begin({"version": LEADERBOARD_VERSION, "sweep": command})
        self._folder = record.folder
        with record.guarded():
            self.tracker.open(
                {"sweep": command},
                sweep_name(without_credentials(self._overrides)),
                self._overrides,
            )
            record.later(settle_abandoned, self._home, self.tracker, self._say)
            # A job in another process cannot ask this one for its id.
            run_id = None if self._is_local else self.tracker.run_id()
            os.environ[_VARIABLE] = json.dumps([str(record.folder), self._overrides, run_id])
            Sweep.current = self if self._is_local else None
            try:
                yield
            finally:
                del os.environ[_VARIABLE]
                Sweep.current = None
                _kept.clear()
                self.free_interpreter()
                self.wait()
                record.take_id()
                self._folder = record.folder
                settle_abandoned(self._home, self.tracker, self._say)
                self.leaderboard = self._ranked(record)
                record.write_json("leaderboard.json", self.leaderboard)
                writer = import_function("sweep", _REPORT)
                record.write(lambda folder: write_page("report.html", writer, folder, self._say))
            jobs = self.leaderboard["jobs"]
            if unfinished := sum(job["status"] != "finished" for job in jobs):
                raise UserError(
                    f"{unfinished} of {len(jobs)} jobs did not finish. "
                    "Mend what stopped them and run the sweep again; it does only what is missing."
                )
        record.finish()

    def later(self, finish: Callable[[], None]) -> None:
        """Finishes a job's record while the next job boosts, which leaves the interpreter free."""
        self._is_free = is_free = threading.Event()

        def when_free() -> None:
            is_free.wait(_MOST_SECONDS_PUT_OFF)
            finish()

        self._unfinished.append(self._finishers.submit(when_free))
        self.wait(_MOST_UNFINISHED)

    def free_interpreter(self) -> None:
        self._is_free.set()

    def wait(self, unfinished: int = 0) -> None:
        while len(self._unfinished) > unfinished:
            self._unfinished[0].exception()
            self._unfinished.popleft().result()

    def has_only_failures(self) -> bool:
        return {job.status for job in self._jobs()} == {"failed"}

    def _jobs(self) -> list[Job]:
        return [Job(**read_json(path)) for path in self._folder.glob("jobs/[!.]*.json")]

    def _ranked(self, record: Record) -> dict[str, Any]:
        jobs = sorted(self._jobs(), key=_rank)
        finished = [job.run_id for job in jobs if job.run_id and job.status == "finished"]
        return {
            "version": LEADERBOARD_VERSION,
            "run_id": record.run_id,
            "run_dir": str(record.folder),
            "tracking": self.tracker.location(),
            "comparison_page": self.tracker.comparison_page(finished) if finished else None,
            "jobs": [asdict(job) | {"settings": _own_settings(job, jobs)} for job in jobs],
            "warnings": _unlike_scores([job for job in jobs if job.metric]),
        }


class SweepJob:
    """A worker's side. It reports through a file, since launchers differ in what they pass back."""

    def __init__(self, number: int, overrides: list[str]) -> None:
        folder, shared, parent_id = json.loads(os.environ[_VARIABLE])
        self._parent, self._sweep = Path(folder), Sweep.current
        self._parent_id = self._sweep.tracker.run_id if self._sweep else lambda: parent_id
        if self._sweep:
            self._sweep.tracker.check()
        self.job = Job(number, without_credentials(overrides))
        self._own_words = [word for word in self.job.overrides if word not in shared]
        self.name = " ".join(self._own_words)
        self._report()

    def run(
        self, config: Config, progress: Progress, finished: Callable[[dict[str, Any]], None]
    ) -> None:
        """Returns once the job has its score. `finished` hears its summary, perhaps later."""
        settings = build_params(SweepSettings, "sweep", config, "config")
        own = settings_in(self._own_words)
        name = short_name(own) or self.name or f"job {self.job.number}"
        context = SweepContext(self._parent_id, name, _kept, self._started, _reader)
        if self._sweep:
            context = replace(context, looping=self._sweep.free_interpreter)
        check_metric([config])
        computed = compute_pipeline(config, progress, context, self.job.overrides)
        try:
            self._score(flattened(computed.results.get("metrics", {})), settings)
        except Exception:
            computed.finish()
            raise

        def finish() -> None:
            try:
                summary = computed.finish()
                if settings.measure and self.job.metric:
                    measure_of = import_function("sweep.measure", settings.measure)
                    self.job.measure = measure_of(Path(summary["run_dir"]), self.job.metric)
            except Exception as error:
                progress.say(f"Error in job {self.job.number}: {reason(error)}")
                self.failed(reason(error))
                return
            self.job.status = "finished"
            self._report()
            finished(summary)

        if self._sweep:
            self._sweep.later(finish)
        else:
            finish()

    def failed(self, message: str) -> None:
        self.job.status, self.job.error = "failed", without_credentials(message)
        self._report()

    def _score(self, metrics: Mapping[str, Any], settings: SweepSettings) -> None:
        metric = settings.metric or first_held_out(metrics)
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


def check_metric(configs: Sequence[Config]) -> None:
    """Refuses, before any work, a `sweep.metric` that none of the jobs will have."""
    known: set[str] = set()
    for config in configs:
        settings = build_params(SweepSettings, "sweep", config, "config")
        if settings.metric is None or settings.metrics is None:
            return
        try:
            names = import_function("sweep.metrics", settings.metrics)(config)
        except UserError:
            return  # The job reports its own mistake.
        if names is None or settings.metric in names:
            return
        known.update(names)
    raise UserError(
        f"sweep.metric: there is no {settings.metric}. {suggestion(settings.metric, known)}"
    )


def _own_settings(job: Job, jobs: list[Job]) -> dict[str, str]:
    """Those in which the jobs differ."""
    own = (word for word in job.overrides if not all(word in other.overrides for other in jobs))
    return dict(word.lstrip("+").partition("=")[::2] for word in own)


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
