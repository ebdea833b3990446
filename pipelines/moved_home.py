"""Keeps the MLflow database in `home` true after that folder is moved or copied."""

import sqlite3
from contextlib import closing
from pathlib import Path


def follow_moved_artifacts(database: Path, artifacts: Path) -> None:
    """MLflow stores where artifacts lie as absolute URIs, and has no call that changes them."""
    if not artifacts.is_dir():
        return
    here = artifacts.as_uri()
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        elsewhere = connection.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            "WHERE artifact_location LIKE 'file:///%/' || ? AND artifact_location != ?",
            (artifacts.name, here),
        )
        for (there,) in elsewhere.fetchall():
            for table, column in ("experiments", "artifact_location"), ("runs", "artifact_uri"):
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:there) + 1) "
                    f"WHERE instr({column} || '/', :there || '/') = 1",
                    {"here": here, "there": there},
                )
