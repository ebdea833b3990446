"""The tracking process: answers each line of JSON with one, until its pipe is closed."""

import gc
import importlib
import json
import os
import sys
from contextlib import suppress
from typing import Any

# MLflow loads these if it finds them, which doubles its start-up. Tracking uses none.
_UNNEEDED = ("numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn", "matplotlib", "IPython")
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # A run may be ended only once all of it is stored.
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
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
    _load("mlflow")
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


def _load(module: str) -> None:
    hidden: dict[str, Any] = dict.fromkeys(set(_UNNEEDED) - sys.modules.keys())
    sys.modules.update(hidden)
    # If this fails, the first request imports it again and reports why.
    with suppress(ImportError):
        importlib.import_module(module)
    for name in hidden:
        del sys.modules[name]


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
            if request["store"]["uri"].startswith("sqlite:"):
                # Here, since `Store` would do it while it holds a lock that other runs wait for.
                _load("mlflow.store.tracking.sqlalchemy_store")
            stores[key] = Store(**request["store"])
        stores[key].is_repeat = request["is_repeat"]
        return {"result": getattr(stores[key], request["method"])(**request["arguments"])}
    except Exception as error:
        return {"error": str(error) or type(error).__name__}


if __name__ == "__main__":
    main()
