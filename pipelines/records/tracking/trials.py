"""Logs a search's trials as children of its MLflow run."""

from collections.abc import Mapping
from typing import Any

from mlflow.entities import Metric, Param

from pipelines.records.tracking.answers import all_pages
from pipelines.records.tracking.descriptions import DESCRIPTION, of_failure
from pipelines.records.tracking.keys import as_texts, legal_key

_STATUSES = {"finished": "FINISHED", "failed": "FAILED"}


def log_trials(client: Any, parent: str, search: Mapping[str, Any]) -> None:
    """A trial that was dropped early is KILLED. Its curve stays in the file, to keep this quick."""
    run, family = client.get_run(parent).info, f"tags.mlflow.parentRunId = '{parent}'"
    children = all_pages(client.search_runs, [run.experiment_id], family)
    logged = {child.info.run_name: child.info for child in children}
    began = run.start_time - round(1000 * sum(trial["seconds"] for trial in search["trials"]))
    for trial in search["trials"]:
        name, ended = f"trial {trial['number']}", began + round(1000 * trial["seconds"])
        # An outage may have left one half logged.
        if (child := logged.get(name)) is None or child.status == "RUNNING":
            tags = {"mlflow.parentRunId": parent, "state": trial["state"]}
            tags |= {DESCRIPTION: of_failure("failed", trial["error"])} if trial["error"] else {}
            child = child or client.create_run(run.experiment_id, began, tags, name).info
            results = {
                legal_key(f"tuning.{search['metric']}"): trial["score"],
                "rounds": trial["rounds"],
            }
            client.log_batch(
                child.run_id,
                [
                    Metric(key, value, ended, 0)
                    for key, value in results.items()
                    if value is not None
                ],
                [Param(*param) for param in as_texts(trial["settings"]).items()],
            )
            client.set_terminated(child.run_id, _STATUSES.get(trial["state"], "KILLED"), ended)
        began = ended
