"""The MLflow database in `home`, which is copied from an empty one as that is much quicker."""

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from stages.core.machine import machine_cache

DATABASE, ARTIFACTS = "mlflow.db", "artifacts"


def database_uri(home: Path) -> str:
    return f"sqlite:///{re.sub('[%?]', lambda c: quote(c[0]), str(home / DATABASE))}"


def empty_databases() -> Path:
    """The folder that keeps one for each version of MLflow, whose migrations take seconds."""
    return machine_cache() / "mlflow"


def create_database(home: Path) -> None:
    """It appears whole, so a kill leaves no half-migrated one."""
    empty = _empty_database()
    with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=home) as folder:
        draft = Path(folder, DATABASE)
        if empty.exists():
            shutil.copyfile(empty, draft)
        else:
            _migrate(draft)
            with suppress(OSError):
                empty.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(draft, empty.with_name(draft.parent.name)).replace(empty)
        draft.replace(home / DATABASE)


def warm_up() -> None:
    """Has MLflow load what it needs for SQLite, before it is known which database a run uses."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        shutil.copyfile(_empty_database(), Path(folder, DATABASE))
        MlflowClient(database_uri(Path(folder)))


def _empty_database() -> Path:
    """It has tables and no experiment, so it names no folder."""
    from mlflow import __version__

    return empty_databases() / f"tables-{__version__}.db"


def _migrate(draft: Path) -> None:
    from mlflow.cli import cli
    from sqlalchemy import Engine, event

    def without_flushing(connection: Any, record: Any) -> None:
        connection.execute("PRAGMA synchronous = OFF")

    # Each of the hundreds of steps would otherwise wait for the disk.
    event.listen(Engine, "connect", without_flushing)
    try:
        cli(["db", "upgrade", database_uri(draft.parent)], standalone_mode=False)
    finally:
        event.remove(Engine, "connect", without_flushing)
