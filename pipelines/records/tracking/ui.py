"""Opens MLflow's UI on the runs of a `home`, for this machine only.

rankline ui [home=runs] [port=5000] [tracking.uri=URI]
"""

import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from pipelines.records.credentials import without_credentials
from pipelines.records.tracking.database import DATABASE, database_uri
from pipelines.records.tracking.tracker import HOST, PORT, RunStore, is_server, link, tracking_uri
from stages.core.errors import UserError
from stages.core.names import checked_keys

_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Neither is needed to look at runs, and one asks the internet for a list of language models.
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def open_ui(words: Sequence[str]) -> None:
    """Becomes MLflow's server, unless the runs are on a server already."""
    if {"-h", "--help"} & set(words):
        print(__doc__)
        return
    given = dict(word.partition("=")[::2] for word in words)
    checked_keys("ui", given, optional=["home", "port", "tracking.uri"])
    home = Path(given.get("home", "runs")).expanduser().resolve()
    uri = tracking_uri(given.get("tracking.uri"), home)
    if is_server(uri) or uri.startswith("databricks"):
        print(f"These runs are on a server, which has its own UI: {without_credentials(uri)}")
        return
    is_own = uri == database_uri(home)
    if is_own and not (home / DATABASE).exists():
        raise UserError(f"There are no tracked runs in {home}. Give their folder as home=FOLDER.")
    port = _free_port(given.get("port", str(PORT)))
    experiment = RunStore(uri, home if is_own else None).latest_experiment()
    view = {"viewStateShareKey": experiment["view"]} if experiment["view"] else {}
    page = link(f"http://{HOST}:{port}", f"experiments/{experiment['id']}/runs", **view)
    print(f"In a few seconds the runs will be at {page}\nCtrl-C stops the server.", flush=True)
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    # Through the environment, since anyone can read a command line.
    environment = os.environ | _QUIET | {"MLFLOW_BACKEND_STORE_URI": uri}
    os.execve(sys.executable, [*command, "--workers", "1"], environment)


def _free_port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 1 << 16):
        raise UserError(f"port must be a number from 1 to 65535, not {text!r}.")
    try:
        socket.create_server((HOST, int(text))).close()
    except OSError as error:
        raise UserError(
            f"Cannot use port {text}: {os.strerror(error.errno or 0)}. If the UI is not "
            "running there already, give another, such as port=5001."
        ) from None
    return int(text)
