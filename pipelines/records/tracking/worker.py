"""The tracking process: answers each line of JSON with one, until its pipe is closed."""

import gc
import json
import os
import select
import sys
from contextlib import suppress
from importlib import metadata
from typing import Any

from pipelines.records.tracking.process import EXPECTS_SQLITE

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # A run may be ended only once all of it is stored.
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    # MLflow imports NumPy, whose threads would spin on the job's cores as they start.
    "OPENBLAS_NUM_THREADS": "1",
}
_DEFAULT_ENVIRONMENT = {
    # MLflow's own defaults retry an absent server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    # Whatever a library prints must not be taken for an answer.
    os.dup2(2, 1)
    gc.disable()
    os.environ.update(_DEFAULT_ENVIRONMENT | dict(os.environ) | _ENVIRONMENT)
    _load(expects_sqlite=EXPECTS_SQLITE in sys.argv)
    stores: dict[str, Any] = {}
    with suppress(BrokenPipeError, json.JSONDecodeError):
        for line in sys.stdin:
            print(json.dumps(_answer(json.loads(line), stores)), file=answers, flush=True)
            if not gc.isenabled():
                gc.freeze()
                gc.enable()
    for store in stores.values():
        with suppress(Exception):
            store.kill_open_runs()
    # Taking MLflow's modules apart would take half a second.
    os._exit(0)


def _load(expects_sqlite: bool) -> None:
    """Uses the time until the job asks. What fails here fails again then, and is reported."""
    with suppress(Exception):
        # Each search for plugins reads every installed package's list, and there are a dozen.
        vars(metadata)["entry_points"] = metadata.entry_points().select
        from pipelines.records.tracking import database, store  # noqa: F401

        if expects_sqlite and not select.select([sys.stdin], [], [], 0)[0]:
            database.warm_up()


def _answer(request: dict[str, Any], stores: dict[str, Any]) -> dict[str, Any]:
    try:
        from pipelines.records.tracking.store import Store

        # A program may change either between its runs, and MLflow reads its logins from there.
        os.chdir(request["directory"])
        environment = _DEFAULT_ENVIRONMENT | request["environment"] | _ENVIRONMENT
        # MLflow makes clients of its own to resolve a models:/ URI.
        environment["MLFLOW_TRACKING_URI"] = request["store"]["uri"]
        if environment != os.environ:
            os.environ.clear()
            os.environ.update(environment)
        key = json.dumps([request["store"], environment.get("MLFLOW_REGISTRY_URI")])
        if key not in stores:
            stores[key] = Store(**request["store"])
        stores[key].is_repeat = request["is_repeat"]
        return {"result": getattr(stores[key], request["method"])(**request["arguments"])}
    except Exception as error:
        return {"error": str(error) or type(error).__name__}


if __name__ == "__main__":
    main()
