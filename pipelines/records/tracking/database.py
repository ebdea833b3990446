"""The MLflow database in `home`: made quickly, and kept true when `home` is moved or copied."""

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from stages.core.machine import machine_cache

DATABASE = "mlflow.db"


def database_uri(home: Path) -> str:
    return f"sqlite:///{re.sub('[%?]', lambda c: quote(c[0]), str(home / DATABASE))}"


def empty_databases() -> Path:
    """The folder that keeps one for each version of MLflow, whose migrations take seconds."""
    return machine_cache() / "mlflow"


def create_database(home: Path) -> None:
    """It appears whole, so a kill leaves no half-migrated one."""
    from mlflow import __version__

    empty = empty_databases() / f"{__version__}.db"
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


def follow_moved_artifacts(client: Any, experiment: Any, artifacts: Path) -> None:
    """MLflow stores where artifacts lie as absolute URIs, and its client cannot change them.

    Its own record classes can, so they are used once the client shows that `home` has moved.
    """
    here, there = artifacts.as_uri(), experiment.artifact_location
    if here != there and artifacts.is_dir() and there.endswith(f"/{artifacts.name}"):
        move_artifacts(client.tracking_uri, there, here)


def move_artifacts(uri: str, there: str, here: str) -> None:
    from mlflow.store.db.utils import create_sqlalchemy_engine
    from mlflow.store.model_registry.dbmodels.models import SqlModelVersion
    from mlflow.store.tracking.dbmodels.models import SqlExperiment, SqlLoggedModel, SqlRun
    from sqlalchemy import func, update

    place: Any
    places: Any = (
        SqlExperiment.artifact_location,
        SqlRun.artifact_uri,
        SqlLoggedModel.artifact_location,
    )
    with create_sqlalchemy_engine(uri).begin() as connection:
        for place in *places, SqlModelVersion.source, SqlModelVersion.storage_location:
            is_there = func.substr(place + "/", 1, len(there) + 1) == f"{there}/"
            moved: Any = func.substr(place, len(there) + 1, type_=place.type)
            connection.execute(update(place.class_).where(is_there).values({place: here + moved}))


def _migrate(draft: Path) -> None:
    from mlflow import MlflowClient
    from sqlalchemy import Engine, event

    def without_flushing(connection: Any, record: Any) -> None:
        connection.execute("PRAGMA synchronous = OFF")

    # Each of the hundreds of steps would otherwise wait for the disk.
    event.listen(Engine, "connect", without_flushing)
    try:
        MlflowClient(database_uri(draft.parent)).search_experiments()
    finally:
        event.remove(Engine, "connect", without_flushing)
