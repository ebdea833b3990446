"""Copies a run to MLflow. The run's folder is the record, so nothing here is needed to read it."""

import json
import logging
import os
import re
import shlex
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pipelines.errors import UserError
from pipelines.params import Config
from pipelines.provenance import without_credentials
from pipelines.settings import TrackingSettings

Curves = Mapping[str, Mapping[str, list[float]]]

_ILLEGAL_IN_KEY = re.compile(r"[^\w\-. ]")
_LONGEST_KEY = 250
_LONGEST_PARAMETER = 6000


class Tracker:
    """With tracking off, a run needs only an id."""

    @contextmanager
    def run(self, config: Config) -> Iterator[str]:
        yield uuid.uuid4().hex

    def location(self) -> dict[str, str] | None:
        return None

    def log_results(self, summary: Config, manifest: Config, curves: Curves, folder: Path) -> None:
        return


def open_tracker(settings: TrackingSettings, home: Path, say: Callable[[str], None]) -> Tracker:
    return MlflowTracker(settings, home, say) if settings.enabled else Tracker()


class RunStore:
    """Reads runs back from a tracking store."""

    def __init__(self, uri: str, home: Path) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        from mlflow import MlflowClient

        self._client, self.shown_uri = MlflowClient(uri), without_credentials(uri)

    def run_ids(self, prefix: str) -> list[str]:
        experiments = [found.experiment_id for found in self._client.search_experiments()]
        runs = self._client.search_runs(experiments, f"attributes.run_id LIKE '{prefix}%'")
        return [run.info.run_id for run in runs]

    def download(self, run_id: str, folder: Path) -> None:
        folder.mkdir()
        self._client.download_artifacts(run_id, "", str(folder))


class MlflowTracker(Tracker):
    def __init__(self, settings: TrackingSettings, home: Path, say: Callable[[str], None]) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        # The links that MLflow prints would show the URI's password.
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
        # MLflow's own default retries an absent server for minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        from filelock import FileLock
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        chosen = settings.uri or os.environ.get("MLFLOW_TRACKING_URI")
        database = home / "mlflow.db"
        self._uri = chosen or f"sqlite:///{re.sub('[%?]', lambda c: quote(c[0]), str(database))}"
        self._say, self._is_complete = say, False
        if not chosen and not database.exists():
            say(f"Creating the MLflow database in {home}.")
        is_local = self._uri.startswith("sqlite:")
        # Processes that meet a new database together crash while creating its tables.
        with self._starting(), FileLock(home / "mlflow.lock"):
            self._client = MlflowClient(self._uri)
            self._experiment = self._experiment_id(
                settings.experiment, (home / "artifacts").as_uri() if is_local else None
            )

    @contextmanager
    def run(self, config: Config) -> Iterator[str]:
        from mlflow.entities import Param

        settings = flattened({**config, "pipeline": config["pipeline"]["name"]})
        params = {legal_key(key): _text(value) for key, value in settings.items()}
        with self._starting():
            self._run_id = self._client.create_run(self._experiment).info.run_id
        status = "FAILED"
        try:
            with self._starting():
                self._client.log_batch(self._run_id, params=[Param(*p) for p in params.items()])
            yield self._run_id
            status = "FINISHED" if self._is_complete else "FAILED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            with self._costing_no_result():
                self._client.set_terminated(self._run_id, status)

    def location(self) -> dict[str, str]:
        uri = without_credentials(self._uri)
        page = f"/#/experiments/{self._experiment}/runs/{self._run_id}"
        if uri.startswith(("http://", "https://")):
            return {"uri": uri, "page": uri.replace("***@", "").rstrip("/") + page}
        command = f"mlflow ui --backend-store-uri {shlex.quote(uri)}"
        return {"uri": uri, "ui_command": command, "page": f"http://127.0.0.1:5000{page}"}

    def log_results(self, summary: Config, manifest: Config, curves: Curves, folder: Path) -> None:
        from mlflow.entities import Metric, RunTag

        now = _milliseconds()
        finals = flattened(summary.get("metrics", {})) | {
            f"seconds.{name}": stage["seconds"] for name, stage in summary["stages"].items()
        }
        metrics = [
            Metric(legal_key(key), value, now, 0)
            for key, value in finals.items()
            if isinstance(value, int | float)
        ] + [
            Metric(legal_key(f"by_round.{key}"), value, now, step)
            for key, values in flattened(curves).items()
            for step, value in enumerate(values)
        ]
        facts = {key: summary[key] for key in summary.keys() - {"metrics", "stages", "tracking"}}
        facts |= {key: manifest[key] for key in ("code", "libraries", "rng")}
        facts["digest"] = {name: stage["digest"] for name, stage in manifest["stages"].items()}
        tags = [RunTag(legal_key(key), _text(value)) for key, value in flattened(facts).items()]
        with self._costing_no_result():
            self._client.log_batch(self._run_id, metrics=metrics, tags=tags)
            self._client.log_artifacts(self._run_id, str(folder))
            self._is_complete = True

    def _experiment_id(self, name: str, artifacts: str | None) -> str:
        from mlflow.exceptions import MlflowException

        if self._client.get_experiment_by_name(name) is None:
            try:
                return self._client.create_experiment(name, artifacts)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        experiment = self._client.get_experiment_by_name(name)
        assert experiment is not None
        return experiment.experiment_id

    @contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise UserError(
                f"{self._trouble(error)} Correct tracking.uri, MLFLOW_TRACKING_URI or "
                "tracking.experiment, or set tracking.enabled=false."
            ) from None

    @contextmanager
    def _costing_no_result(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._say(f"Warning: {self._trouble(error)} The run's folder is not affected.")

    def _trouble(self, error: Exception) -> str:
        reason = without_credentials(str(error).strip().partition("\n")[0])[:300].rstrip(".")
        return f"Cannot log to MLflow at {without_credentials(self._uri)}: {reason}."


def legal_key(key: str) -> str:
    """MLflow drops a whole batch for one key such as ndcg@10."""
    return _ILLEGAL_IN_KEY.sub("_", key.replace("@", "_at_"))[:_LONGEST_KEY]


def flattened(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= flattened(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return text[:_LONGEST_PARAMETER]


def _milliseconds() -> int:
    return time.time_ns() // 1_000_000
