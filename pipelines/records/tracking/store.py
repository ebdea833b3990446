"""What the tracking process does with MLflow's client. Any request may be made twice."""

import json
import os
import pkgutil
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Param
from mlflow.exceptions import MlflowException

from pipelines.cache.locks import hold
from pipelines.records.tracking import database
from pipelines.records.tracking.answers import ABSENT, PRESENT, all_pages, ignoring
from pipelines.records.tracking.delivery import Delivery, Series, by_round
from pipelines.records.tracking.descriptions import DESCRIPTION, of_failure
from pipelines.records.tracking.moved_home import follow_moved_home
from pipelines.records.tracking.origin import source_tags

_DRAFT_TAG = "rankline.draft"
_LOCK = "mlflow.lock"
_VIEW, _VIEW_TAG = "verdicts", "mlflow.sharedViewState.verdicts"
_NAME, _VERDICT = "attributes.`Run Name`", "tags.`verdict`"
_COLUMNS = {
    "selectedColumns": [_VERDICT],
    "columnOrder": [_NAME, _VERDICT],
    "columnWidths": {_NAME: 380, _VERDICT: 720},
}
_EXPERIMENT_TAGS = {
    # Without it, the UI takes an experiment for one of language models.
    "mlflow.experimentKind": "custom_model_development",
    # A saved view of the runs' table, whose usual columns cut names short and show no result.
    _VIEW_TAG: json.dumps({"name": "Verdicts", "createdAt": 0, "state": json.dumps(_COLUMNS)}),
}
_DEFAULT_EXPERIMENT = "rankline"


class Store:
    def __init__(self, uri: str, home: str | None) -> None:
        """`home` is None for a store that is only read."""
        self.is_repeat = False
        """Whether a process died while it had the present request."""
        self._open_runs: dict[str, Any] = {}
        """By id, the run as it was made, if this process made it."""
        self._artifacts = None
        if home is None:
            self._client: Any = mlflow.MlflowClient(uri)
            return
        if uri.startswith("sqlite:"):
            self._artifacts = Path(home, database.ARTIFACTS)
        if uri == database.database_uri(Path(home)):
            self._open_own_database(uri, Path(home))
            return
        # Processes that meet a new database together crash while creating its tables.
        with hold(Path(home, _LOCK)):
            self._client = mlflow.MlflowClient(uri)

    def open(
        self,
        draft: str,
        experiment: str | None,
        active: str | None,
        name: str | None,
        params: dict[str, str],
        tags: dict[str, str],
        time: int,
    ) -> dict[str, str]:
        """`active` is the run, if any, within which the user's program started this one."""
        experiment_id = None
        if active is not None:
            with suppress(MlflowException):
                # It may be in another store.
                experiment_id = self._client.get_run(active).info.experiment_id
                tags = {"mlflow.parentRunId": active} | tags
        if experiment or not experiment_id:
            experiment_id = self._experiment_id(experiment)
        run, run_id = None, self.find(draft) if self.is_repeat else None
        if run_id is None:
            tags = source_tags(time) | tags | {_DRAFT_TAG: draft}
            run = self._client.create_run(experiment_id, time, tags, name)
            run_id = run.info.run_id
        self._open_runs[run_id] = run
        opened = {"run_id": run_id, "experiment_id": experiment_id, "version": mlflow.__version__}
        try:
            self._client.log_batch(run_id, params=[Param(*param) for param in params.items()])
        except Exception as error:
            opened["trouble"] = str(error)
        return opened

    def find(self, draft: str) -> str | None:
        """The run that was opened for a job that never heard its id."""
        return next(self._search(f"tags.`{_DRAFT_TAG}` = '{draft}'"), None)

    def log_rounds(self, run_id: str, curve: str, series: Series, first: int, time: int) -> None:
        self._open_runs.setdefault(run_id)
        self._client.log_batch(run_id, metrics=by_round(curve, series, first, time))

    def deliver(
        self, run_id: str, folder: str, status: str, sent: dict[str, int] | None, time: int
    ) -> None:
        """`sent` counts each curve's rounds that are logged already, if the job knows.

        Nothing is owed to a run that the user has deleted from the store.
        """
        if (run := self._open_runs.pop(run_id, None) or self._live_run(run_id)) is None:
            return
        outcome = "FAILED" if status == "finished" else status.upper()
        try:
            delivery = Delivery(self._client, run, Path(folder), time)
            delivery.log(status, None if self.is_repeat else sent)
            outcome = status.upper()
        finally:
            self._client.set_terminated(run_id, outcome, time)

    def amend(self, run_id: str, folder: str) -> None:
        Delivery(self._client, self._client.get_run(run_id), Path(folder), 0).amend()

    def kill_open_runs(self) -> None:
        for run_id in self._open_runs:
            self._client.set_terminated(run_id, "KILLED")
            self._client.set_tag(run_id, DESCRIPTION, of_failure("killed", None))

    def latest_experiment(self) -> dict[str, str]:
        """The `id` of the newest run's experiment, and the key of its saved `view`, if any."""
        tags = {e.experiment_id: e.tags for e in all_pages(self._client.search_experiments)}
        newest = self._client.search_runs([*tags], max_results=1)
        found = newest[0].info.experiment_id if newest else "0"
        return {"id": found, "view": _VIEW if _VIEW_TAG in tags.get(found, ()) else ""}

    def run_ids(self, prefix: str) -> list[str]:
        return list(self._search(f"attributes.run_id LIKE '{prefix}%'"))

    def download(self, run_id: str, folder: str) -> None:
        self._client.download_artifacts(run_id, "", folder)

    def apply(self, function: str, arguments: dict[str, Any]) -> Any:
        return pkgutil.resolve_name(function)(self._client, **arguments)

    def _live_run(self, run_id: str) -> Any:
        with ignoring(*ABSENT):
            if (run := self._client.get_run(run_id)).info.lifecycle_stage != "deleted":
                return run
        return None

    def _open_own_database(self, uri: str, home: Path) -> None:
        with hold(home / _LOCK):
            if not (home / database.DATABASE).exists():
                database.create_database(home)
        # In a new database, MLflow gives its Default experiment a place in the working directory.
        with chdir(home):
            self._client = mlflow.MlflowClient(uri)
        follow_moved_home(self._client, home)

    def _search(self, condition: str) -> Iterator[str]:
        experiments = [found.experiment_id for found in all_pages(self._client.search_experiments)]
        # Servers limit how many experiments one search may name.
        for first in range(0, len(experiments), 100):
            for run in all_pages(
                self._client.search_runs, experiments[first : first + 100], condition
            ):
                yield run.info.run_id

    def _experiment_id(self, chosen: str | None) -> str:
        name = chosen or os.environ.get("MLFLOW_EXPERIMENT_NAME")
        if not name and (known := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            return known
        name = experiment_name(name or _DEFAULT_EXPERIMENT, self._client.tracking_uri)
        if found := self._client.get_experiment_by_name(name):
            return found.experiment_id
        with ignoring(*PRESENT):
            artifacts = self._artifacts.as_uri() if self._artifacts else None
            return self._client.create_experiment(name, artifacts, _EXPERIMENT_TAGS)
        return self._client.get_experiment_by_name(name).experiment_id


def experiment_name(name: str, uri: str) -> str:
    """Databricks keeps an experiment at a path of its workspace, and refuses a bare name."""
    return f"/Shared/{name}" if uri.startswith("databricks") and not name.startswith("/") else name
