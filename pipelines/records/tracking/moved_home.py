"""Points the database of a `home` that was moved or copied at its artifacts' new place.

MLflow stores that place as an absolute URI, which neither its client nor its commands can change.
So this is the one use of its tables, made once after a move, and the reason for its version's cap.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from pipelines.records.tracking.answers import ABSENT, ignoring
from pipelines.records.tracking.database import ARTIFACTS, DATABASE

# Where MLflow puts the files of its Default experiment.
_DEFAULT_ARTIFACTS = "mlruns"
_PLACES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def follow_moved_home(client: Any, home: Path) -> None:
    """Artifacts that never lay in `home`, such as another experiment's, are left alone."""
    here = (home / ARTIFACTS).as_uri()
    if (there := _recorded_place(client, home / ARTIFACTS)) in (None, here):
        return
    old_home = Path(url2pathname(urlparse(str(there)).path)).parent
    moves = [(there, here), (str(old_home / _DEFAULT_ARTIFACTS), str(home / _DEFAULT_ARTIFACTS))]
    with closing(sqlite3.connect(home / DATABASE, timeout=60)) as database, database:
        for table, column in _PLACES:
            database.executemany(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE instr({column} || '/', :old || '/') = 1",
                [{"old": old, "new": new} for old, new in moves],
            )


def _recorded_place(client: Any, artifacts: Path) -> str | None:
    """Where the database takes this folder to be, by a run whose files are in it."""
    for folder in artifacts.glob("[0-9a-f]" * 32):
        with ignoring(*ABSENT):
            place = client.get_run(folder.name).info.artifact_uri.rpartition(f"/{folder.name}/")[0]
            if place.startswith("file:"):
                return place
    return None
