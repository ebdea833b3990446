"""Logs a search's trials as children of its MLflow run. Runs in the tracking process."""

import json
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param

from pipelines.records.tracking.delivery import DESCRIPTION
from pipelines.records.tracking.descriptions import of_failure
from pipelines.records.tracking.keys import as_texts, legal_key

_STATUSES = {"finished": "FINISHED", "failed": "FAILED"}


def log_trials(client: Any, parent: str, file: str) -> None:
    """A trial that was dropped early is KILLED. Its curve stays in the file, to keep this quick."""
    search, run = json.loads(Path(file).read_bytes()), client.get_run(parent).info
    logged = client.search_runs([run.experiment_id], f"tags.mlflow.parentRunId = '{parent}'")
    names = {child.info.run_name for child in logged}
    began = run.start_time - round(1000 * sum(trial["seconds"] for trial in search["trials"]))
    for trial in search["trials"]:
        name, ended = f"trial {trial['number']}", began + round(1000 * trial["seconds"])
        if name not in names:
            tags = {"mlflow.parentRunId": parent, "state": trial["state"]}
            tags |= {DESCRIPTION: of_failure("failed", trial["error"])} if trial["error"] else {}
            child = client.create_run(run.experiment_id, began, tags, name).info.run_id
            results = {
                legal_key(f"tuning.{search['metric']}"): trial["score"],
                "rounds": trial["rounds"],
            }
            client.log_batch(
                child,
                [
                    Metric(key, value, ended, 0)
                    for key, value in results.items()
                    if value is not None
                ],
                [Param(*param) for param in as_texts(trial["settings"]).items()],
            )
            client.set_terminated(child, _STATUSES.get(trial["state"], "KILLED"), ended)
        began = ended
