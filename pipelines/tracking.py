"""Copies a run to MLflow. The run's folder is the record, so nothing here is needed to read it."""

import json
import logging
import os
import re
import shlex
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from pipelines.credentials import without_credentials
from pipelines.errors import UserError
from pipelines.locks import hold
from pipelines.moved_home import follow_moved_artifacts
from pipelines.names import flattened
from pipelines.params import Config
from pipelines.settings import TrackingSettings
from pipelines.store import read_json

DATABASE = "mlflow.db"
_ILLEGAL_IN_KEY = re.compile(r"[^\w\-. ]")
_LONGEST_KEY = 250
_LONGEST_PARAMETER = 6000
_SECONDS_BETWEEN_BATCHES = 1.0
# Small enough to be written while the loop waits for a GPU, and not fight it for the interpreter.
_ROUNDS_PER_BATCH = 64
_LOCAL_UI = "http://127.0.0.1:5000"
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # The links that MLflow prints would show the URI's password.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_DEFAULT_ENVIRONMENT = {
    # MLflow's own defaults retry an absent server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


class Tracker:
    """With tracking off, a run needs only an id."""

    uri: str | None = None
    """Without its credentials."""

    def start(self, settings: Config, name: str | None = None, parent: str | None = None) -> str:
        return uuid.uuid4().hex

    def log_rounds(self, run_id: str, curve: str, rounds: Sequence[Mapping[str, float]]) -> None:
        """Hears of all the rounds so far, as they happen."""

    def deliver(self, run_id: str, folder: Path, status: str) -> bool:
        """Sends a run's folder and ends the run. False if that has to be tried again."""
        return True

    def location(self, run_id: str) -> dict[str, str] | None:
        return None

    def comparison_page(self, run_ids: list[str]) -> str | None:
        return None


def open_tracker(settings: TrackingSettings, home: Path, say: Callable[[str], None]) -> Tracker:
    return MlflowTracker(settings, home, say) if settings.enabled else Tracker()


class MlflowTracker(Tracker):
    uri: str

    def __init__(self, settings: TrackingSettings, home: Path, say: Callable[[str], None]) -> None:
        chosen = settings.uri or os.environ.get("MLFLOW_TRACKING_URI")
        uri = chosen or database_uri(home)
        self.uri, self._say = without_credentials(uri), say
        self._sender = ThreadPoolExecutor(1, "mlflow")
        self._sending: Future[None] | None = None
        self._sent: dict[tuple[str, str], int] = {}
        self._last_batch = time.monotonic()
        if not chosen and not (home / DATABASE).exists():
            say(f"Creating the MLflow database in {home}.")
        artifacts = (home / "artifacts").as_uri() if uri.startswith("sqlite:") else None
        client = _client_class()
        # Processes that meet a new database together crash while creating its tables.
        with self._starting(), hold(home / "mlflow.lock"):
            self._client = client(uri)
            if not chosen:
                follow_moved_artifacts(home / DATABASE, home / "artifacts")
            self._experiment = self._experiment_id(settings.experiment, artifacts)

    def start(self, settings: Config, name: str | None = None, parent: str | None = None) -> str:
        from mlflow.entities import Param

        params = {legal_key(key): _text(value) for key, value in flattened(settings).items()}
        tags = {"mlflow.parentRunId": parent} if parent else {}
        with self._starting():
            run = self._client.create_run(
                self._experiment, None, tags, name and name[:_LONGEST_KEY]
            )
        with self._costing_no_result():
            self._client.log_batch(run.info.run_id, params=[Param(*p) for p in params.items()])
        return run.info.run_id

    def log_rounds(self, run_id: str, curve: str, rounds: Sequence[Mapping[str, float]]) -> None:
        """Never waits. After a batch has failed, the rest are left for `deliver`."""
        first, end = self._sent.get((run_id, curve), 0), len(rounds)
        is_due = time.monotonic() - self._last_batch >= _SECONDS_BETWEEN_BATCHES
        is_idle = self._sending is None or (self._sending.done() and not self._sending.exception())
        if not (is_idle and end - first >= (1 if is_due else _ROUNDS_PER_BATCH)):
            return
        fresh = rounds[first:end]

        def send() -> None:
            series = {key: [round[key] for round in fresh] for key in fresh[0]}
            self._client.log_batch(run_id, metrics=_by_round(curve, series, first))
            self._sent[run_id, curve] = end

        self._sending, self._last_batch = self._sender.submit(send), time.monotonic()

    def deliver(self, run_id: str, folder: Path, status: str) -> bool:
        outcome = "FAILED" if status == "finished" else status.upper()
        with self._costing_no_result():
            try:
                if self._sending is not None:
                    self._sending.exception()
                if status == "finished" and (folder / "summary.json").exists():
                    self._log_results(run_id, folder)
                if folder.exists():
                    self._client.log_artifacts(run_id, str(folder))
                outcome = status.upper()
            except KeyboardInterrupt:
                outcome = "KILLED"
                raise
            finally:
                self._client.set_terminated(run_id, outcome)
            return True
        return False

    def location(self, run_id: str) -> dict[str, str]:
        page = f"{self._ui()}/#/experiments/{self._experiment}/runs/{run_id}"
        if self.uri.startswith(("http://", "https://")):
            return {"uri": self.uri, "page": page}
        command = f"mlflow ui --backend-store-uri {shlex.quote(self.uri)}"
        return {"uri": self.uri, "ui_command": command, "page": page}

    def comparison_page(self, run_ids: list[str]) -> str:
        lists = {"runs": run_ids, "experiments": [self._experiment]}
        query = {key: json.dumps(items, separators=(",", ":")) for key, items in lists.items()}
        return f"{self._ui()}/#/compare-runs?{urlencode(query)}"

    def _ui(self) -> str:
        is_server = self.uri.startswith(("http://", "https://"))
        return (
            self.uri.replace("***@", "").partition("?")[0].rstrip("/") if is_server else _LOCAL_UI
        )

    def _log_results(self, run_id: str, folder: Path) -> None:
        from mlflow.entities import Metric, RunTag

        summary, manifest, history = (
            read_json(folder / f"{name}.json") for name in ("summary", "manifest", "history")
        )
        finals = flattened(summary.get("metrics", {})) | {
            f"seconds.{name}": stage["seconds"] for name, stage in summary["stages"].items()
        }
        metrics = [
            Metric(legal_key(key), value, _milliseconds(), 0)
            for key, value in finals.items()
            if isinstance(value, int | float)
        ]
        for curve in history.keys() - {"version"}:
            first = self._sent.get((run_id, curve), 0)
            rest = {key: values[first:] for key, values in history[curve].items()}
            metrics += _by_round(curve, rest, first)
        facts = {key: summary[key] for key in summary.keys() - {"metrics", "stages", "tracking"}}
        facts |= {key: manifest[key] for key in ("libraries", "rng")}
        facts["code"] = {key: value for key, value in manifest["code"].items() if key != "files"}
        facts["digest"] = {name: stage["digest"] for name, stage in manifest["stages"].items()}
        tags = [RunTag(legal_key(key), _text(value)) for key, value in flattened(facts).items()]
        self._client.log_batch(run_id, metrics=metrics, tags=tags)

    def _experiment_id(self, name: str, artifacts: str | None) -> str:
        from mlflow.exceptions import MlflowException

        if found := self._client.get_experiment_by_name(name):
            return found.experiment_id
        try:
            return self._client.create_experiment(name, artifacts)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        return self._client.get_experiment_by_name(name).experiment_id

    @contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UserError(
                f"Cannot log to {_trouble(self.uri, error)} Correct tracking.uri, "
                "MLFLOW_TRACKING_URI or tracking.experiment, or set tracking.enabled=false."
            ) from None

    @contextmanager
    def _costing_no_result(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            trouble = _trouble(self.uri, error)
            self._say(f"Warning: Cannot log to {trouble} The run's folder is not affected.")


class RunStore:
    """Reads runs back from a tracking store."""

    def __init__(self, uri: str) -> None:
        self.uri = without_credentials(uri)
        with self._reading():
            self._client = _client_class()(uri)

    def run_ids(self, prefix: str) -> list[str]:
        with self._reading():
            experiments = [found.experiment_id for found in self._client.search_experiments()]
            runs = self._client.search_runs(experiments, f"attributes.run_id LIKE '{prefix}%'")
        return [run.info.run_id for run in runs]

    def download(self, run_id: str, folder: Path) -> None:
        folder.mkdir()
        with self._reading():
            self._client.download_artifacts(run_id, "", str(folder))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UserError(
                f"Cannot read from {_trouble(self.uri, error)} Correct tracking.uri or "
                "MLFLOW_TRACKING_URI, or give the run's folder."
            ) from None


def database_uri(home: Path) -> str:
    return f"sqlite:///{re.sub('[%?]', lambda c: quote(c[0]), str(home / DATABASE))}"


def legal_key(key: str) -> str:
    """MLflow drops a whole batch for one key such as ndcg@10."""
    return _ILLEGAL_IN_KEY.sub("_", key.replace("@", "_at_"))[:_LONGEST_KEY]


def _client_class() -> Any:
    os.environ.update(_DEFAULT_ENVIRONMENT | dict(os.environ) | _ENVIRONMENT)
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    return MlflowClient


def _by_round(curve: str, series: Mapping[str, Sequence[float | None]], first: int) -> list[Any]:
    from mlflow.entities import Metric

    now, keys = _milliseconds(), {key: legal_key(f"by_round.{curve}.{key}") for key in series}
    return [
        Metric(keys[key], float("nan" if value is None else value), now, step)
        for key, values in series.items()
        for step, value in enumerate(values, first)
    ]


def _trouble(uri: str, error: Exception) -> str:
    reason = without_credentials(str(error).strip().partition("\n")[0])[:300].rstrip(".")
    return f"MLflow at {uri}: {reason}."


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return text[:_LONGEST_PARAMETER]


def _milliseconds() -> int:
    return time.time_ns() // 1_000_000
