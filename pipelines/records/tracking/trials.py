"""Logs a search's trials as children of its MLflow run."""

from collections.abc import Mapping
from typing import Any

from mlflow.entities import Metric, Param

from pipelines.records.tracking.answers import all_pages
from pipelines.records.tracking.descriptions import DESCRIPTION, of_trial
from pipelines.records.tracking.keys import as_texts, legal_key

_REMARKS = {"pruned": " (dropped)", "out of time": " (out of time)"}


def log_trials(client: Any, parent: str, search: Mapping[str, Any]) -> None:
    """A trial's curve stays in the file, to keep this quick."""
    run, family = client.get_run(parent).info, f"tags.mlflow.parentRunId = '{parent}'"
    children = all_pages(client.search_runs, [run.experiment_id], family)
    logged = {child.info.run_name.partition(" (")[0]: child.info for child in children}
    for trial in search["trials"]:
        name, is_winner = f"trial {trial['number']}", trial["number"] == search["best_trial"]
        # An outage may have left one half logged.
        if (child := logged.get(name)) and child.status != "RUNNING":
            continue
        # The times of their starts are not kept, so these only put the trials in order.
        began = run.start_time + trial["number"]
        ended = began + round(1000 * trial["seconds"])
        name += " (winner)" if is_winner else _REMARKS.get(trial["state"], "")
        tags = {"mlflow.parentRunId": parent, "state": trial["state"]}
        tags |= {DESCRIPTION: of_trial(trial, search["metric"], is_winner)}
        tags |= {"winner": "true"} if is_winner else {}
        child = child or client.create_run(run.experiment_id, began, tags, name).info
        results = {f"tuning.{search['metric']}": trial["score"], "rounds": trial["rounds"]}
        client.log_batch(
            child.run_id,
            [Metric(legal_key(k), v, ended, 0) for k, v in results.items() if v is not None],
            [Param(*p) for p in as_texts(search.get("start", {}) | trial["settings"]).items()],
        )
        client.set_terminated(child.run_id, "FAILED" if trial["error"] else "FINISHED", ended)
