"""The job's side of tracking. The run's folder is the record, and is read without any of this."""

import json
import os
import shlex
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from pipelines.cache.folder import Cache
from pipelines.records.credentials import without_credentials
from pipelines.records.tracking.database import DATABASE, database_uri, empty_databases
from pipelines.records.tracking.keys import LONGEST_KEY, as_params, as_texts, storable
from pipelines.records.tracking.process import (
    TrackingError,
    TrackingProcess,
    stop_unused,
    tracking_process,
)
from pipelines.settings import TrackingSettings
from stages.core.errors import UserError
from stages.core.params import Config

_SECONDS_BETWEEN_BATCHES = 1.0
# A fast loop sends as it goes, so that little is left to send when it ends.
_ROUNDS_PER_BATCH = 128
_SECONDS_OF_SILENT_WAITING = 4.0
# With less, a failure is put down to the disk, of which SQLite may say only "I/O error".
_FULL_DISK_BYTES = 4 << 20
HOST, PORT = "127.0.0.1", 5000
_announced: set[Path] = set()


class _FullDiskError(TrackingError):
    pass


class Tracker:
    """Logs one run. With tracking off, a run needs only an id."""

    uri: str | None = None
    """Without its credentials."""
    is_own = False
    """Whether the store is the database in `home`."""

    def __init__(self) -> None:
        self.draft = uuid.uuid4().hex
        """The run's id until the store has given it one."""

    def open(
        self,
        settings: Config,
        name: str | None = None,
        words: Sequence[str] = (),
        began: float | None = None,
        parent: Callable[[], str] | None = None,
        opened: Callable[[str], None] = lambda run_id: None,
    ) -> None:
        """Never waits. `parent` gives an earlier run's id, and `opened` hears this one's.

        `began` is when the run's work did, if not just now.
        """
        opened(self.draft)

    def check(self) -> None:
        """Never waits. Raises if the store has refused the run."""

    def run_id(self) -> str:
        """Waits for the store, and raises if that refuses the run."""
        return self.draft

    def libraries(self) -> dict[str, str]:
        return {}

    def log_rounds(self, curve: str, rounds: Sequence[Mapping[str, float]], earlier: int) -> None:
        """Hears of all the rounds so far, as they happen. They follow `earlier` of init_model."""

    def deliver(self, run_id: str, folder: Path, status: str) -> bool:
        """Sends a run's folder and ends the run. False if that has to be tried again."""
        return True

    def amend(self, folder: Path) -> None:
        """Sends what a promotion has added to this run's folder since it was delivered."""

    def find(self, draft: str) -> str | None:
        """The id that the store gave to an earlier run, if it got that far."""
        return None

    def location(self) -> dict[str, str] | None:
        return None

    def comparison_page(self, run_ids: list[str]) -> str | None:
        return None


def tracking_uri(chosen: str | None, home: Path) -> str:
    if uri := chosen or os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    return sys.modules["mlflow"].get_tracking_uri() if _active_run() else database_uri(home)


def active_run_id() -> str | None:
    """Of the run that the user's program has open, or that `mlflow run` started it in."""
    return run.info.run_id if (run := _active_run()) else os.environ.get("MLFLOW_RUN_ID")


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def link(ui: str, page: str, **query: str) -> str:
    """Without a `workflowType`, the UI opens its view for language models."""
    return f"{ui}/#/{page}?{urlencode(query | {'workflowType': 'machine_learning'})}"


def open_tracker(settings: TrackingSettings, home: Path, say: Callable[[str], None]) -> Tracker:
    if settings.enabled:
        return MlflowTracker(settings, home, say)
    stop_unused()
    return Tracker()


class MlflowTracker(Tracker):
    uri: str

    def __init__(self, settings: TrackingSettings, home: Path, say: Callable[[str], None]) -> None:
        super().__init__()
        uri = tracking_uri(settings.uri, home)
        self.uri, self._say, self._experiment = without_credentials(uri), say, settings.experiment
        self._home, self._is_alone, self.is_own = home, True, uri == database_uri(home)
        self._process = tracking_process()
        self._call = _caller(self._process, uri, home)
        self._sending: Future[None] | None = None
        self._rounds: dict[str, Sequence[Mapping[str, float]]] = {}
        self._sent: dict[str, int] = {}
        self._last_batch = time.monotonic()
        self._opening: Future[dict[str, str]] = Future()
        self._opening.set_exception(UserError("The run was never opened."))
        is_new = self.is_own and not (home / DATABASE).exists()
        if is_new and not empty_databases().exists() and home not in _announced:
            _announced.add(home)
            say(f"Creating the MLflow database in {home}.")

    def open(
        self,
        settings: Config,
        name: str | None = None,
        words: Sequence[str] = (),
        began: float | None = None,
        parent: Callable[[], str] | None = None,
        opened: Callable[[str], None] = lambda run_id: None,
    ) -> None:
        self._is_alone = parent is None
        start, active = int(1000 * began) if began else _milliseconds(), active_run_id()
        tags = as_texts({"command": shlex.join(without_credentials(words))} if words else {})
        tags["mlflow.source.name"] = storable(_program())

        def open_run() -> dict[str, str]:
            try:
                run = self._call(
                    "open",
                    draft=self.draft,
                    experiment=self._experiment,
                    name=name and storable(name)[:LONGEST_KEY],
                    params=as_params(settings),
                    tags=tags | ({"mlflow.parentRunId": parent()} if parent else {}),
                    active=active,
                    time=start,
                )
            except TrackingError as error:
                remedy = "Correct tracking.uri, MLFLOW_TRACKING_URI or tracking.experiment"
                if isinstance(error, _FullDiskError):
                    remedy = "Free some space or choose another home"
                raise UserError(
                    f"Cannot log to {_trouble(self.uri, error)} {remedy}, "
                    "or set tracking.enabled=false."
                ) from None
            if "trouble" in run:
                trouble = _trouble(self.uri, run["trouble"])
                self._say(f"Warning: Cannot log to {trouble} The run's folder is not affected.")
            opened(run["run_id"])
            return run

        self._opening = self._process.submit(open_run)

    def check(self) -> None:
        if self._opening.done():
            self._opening.result()

    def run_id(self) -> str:
        return self._awaited(self._opening)["run_id"]

    def libraries(self) -> dict[str, str]:
        return {"mlflow": self._opening.result()["version"]}

    def log_rounds(self, curve: str, rounds: Sequence[Mapping[str, float]], earlier: int) -> None:
        """Never waits. After a batch has failed, the rest are left for `deliver`."""
        # MLflow's comparison opens on the first metric logged, which must be the sweep's.
        if not self._is_alone:
            return
        self._rounds[curve] = rounds
        if self._sending and (not self._sending.done() or self._sending.exception()):
            return
        is_due = time.monotonic() - self._last_batch >= _SECONDS_BETWEEN_BATCHES
        if len(rounds) - self._sent.get(curve, 0) < (1 if is_due else _ROUNDS_PER_BATCH):
            return

        def send() -> None:
            # Taken when its turn comes, as MLflow may still have been loading.
            fresh = self._rounds[curve][(first := self._sent.get(curve, 0)) :]
            series = {key: [float(round[key]) for round in fresh] for key in fresh[0]}
            batch = {"curve": curve, "series": series, "first": earlier + first}
            self._call("log_rounds", run_id=self.run_id(), time=_milliseconds(), **batch)
            self._sent[curve] = first + len(fresh)

        self._sending, self._last_batch = self._process.submit(send), time.monotonic()

    def deliver(self, run_id: str, folder: Path, status: str) -> bool:
        ended = _milliseconds()

        def send() -> bool:
            # A store that has just refused this run would only keep the user waiting again.
            if self._opening.exception():
                return False
            sent = self._sent if run_id == self.run_id() else None
            ending = {"status": status, "sent": sent, "time": ended}
            self._call("deliver", run_id=run_id, folder=str(folder), **ending)
            return True

        try:
            return self._awaited(self._process.submit(send))
        except TrackingError as error:
            self._say(
                f"Warning: Cannot log to {_trouble(self.uri, error)} Run {run_id} is whole in its "
                "folder. Later runs with this home send it again, unless it is deleted in MLflow."
            )
            return False

    def amend(self, folder: Path) -> None:
        send = partial(self._call, "amend", run_id=self.run_id(), folder=str(folder))
        try:
            self._awaited(self._process.submit(send))
        except TrackingError as error:
            self._say(f"Warning: Cannot log the promotion to {_trouble(self.uri, error)}")

    def find(self, draft: str) -> str | None:
        try:
            return self._process.submit(partial(self._call, "find", draft=draft)).result()
        except TrackingError as error:
            raise UserError(f"Cannot read from {_trouble(self.uri, error)}") from None

    def location(self) -> dict[str, str]:
        run = self._opening.result()
        page = link(self._ui(), f"experiments/{run['experiment_id']}/runs/{run['run_id']}")
        if is_server(self.uri):
            return {"uri": self.uri, "page": page}
        if self.uri.startswith("databricks"):
            return {"uri": self.uri}
        where = f"home={self._home}" if self.is_own else f"tracking.uri={self.uri}"
        return {"uri": self.uri, "ui_command": f"rankline ui {shlex.quote(where)}", "page": page}

    def comparison_page(self, run_ids: list[str]) -> str | None:
        if self.uri.startswith("databricks"):
            return None
        lists = {"runs": run_ids, "experiments": [self._opening.result()["experiment_id"]]}
        query = {key: json.dumps(items, separators=(",", ":")) for key, items in lists.items()}
        return link(self._ui(), "compare-runs", **query)

    def _ui(self) -> str:
        if is_server(self.uri):
            return self.uri.replace("***@", "").partition("?")[0].rstrip("/")
        return f"http://{HOST}:{PORT}"

    def _awaited(self, answer: Future[Any]) -> Any:
        # On any other thread, the user is not kept waiting.
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and not wait([answer], _SECONDS_OF_SILENT_WAITING).done:
            self._say(f"Waiting for MLflow at {self.uri}.")
        return answer.result()


class RunStore:
    """Reads runs back from a tracking store."""

    def __init__(self, uri: str, home: Path | None = None) -> None:
        """With `home`, its own database is brought up to date with where that folder now is."""
        self.uri, self._process = without_credentials(uri), tracking_process()
        self._call = _caller(self._process, uri, home)

    def latest_experiment(self) -> dict[str, str]:
        return self._read("latest_experiment")

    def run_ids(self, prefix: str) -> list[str]:
        return self._read("run_ids", prefix=prefix)

    def download(self, run_id: str, folder: Path) -> None:
        folder.mkdir()
        self._read("download", run_id=run_id, folder=str(folder))

    def apply(self, function: str, **arguments: Any) -> Any:
        """What `function(client, **arguments)`, named in full, gives in the tracking process.

        The arguments and the result are JSON, and any error becomes a `TrackingError`.
        """
        call = partial(self._call, "apply", function=function, arguments=arguments)
        return self._process.submit(call).result()

    def _read(self, method: str, **arguments: str) -> Any:
        try:
            return self._process.submit(partial(self._call, method, **arguments)).result()
        except TrackingError as error:
            raise UserError(
                f"Cannot read from {_trouble(self.uri, error)} Correct tracking.uri or "
                "MLFLOW_TRACKING_URI, or give the run's folder."
            ) from None


def _active_run() -> Any:
    mlflow = sys.modules.get("mlflow")
    return mlflow.active_run() if mlflow else None


def _program() -> str:
    program = Path(sys.argv[0]) if sys.argv else Path()
    is_ours = program.match("rankline/__main__.py") or program.match("pipelines/run.py")
    return "rankline" if is_ours or not program.name or program.name == "-c" else str(program)


def _caller(process: TrackingProcess, uri: str, home: Path | None) -> Callable[..., Any]:
    """Calls a method of `Store`, from one of the tracking process's tasks."""
    context = {
        "store": {"uri": uri, "home": home and str(home)},
        "directory": os.getcwd(),
        "environment": dict(os.environ),
    }

    def call(method: str, **arguments: Any) -> Any:
        request = context | {"method": method, "arguments": arguments}
        for was_tried in (False, True):
            try:
                return process.call(request, was_tried)
            except TrackingError:
                if not (home and uri.startswith("sqlite:") and _is_full(home)):
                    raise
                Cache(home).make_room()
        raise _FullDiskError(f"the disk of {home} is full")

    return call


def _is_full(home: Path) -> bool:
    return home.exists() and shutil.disk_usage(home).free < _FULL_DISK_BYTES


def brief_reason(error: object) -> str:
    return without_credentials(str(error).strip().partition("\n")[0])[:300].rstrip(".")


def _trouble(uri: str, error: object) -> str:
    return f"MLflow at {uri}: {brief_reason(error)}."


def _milliseconds() -> int:
    return time.time_ns() // 1_000_000
