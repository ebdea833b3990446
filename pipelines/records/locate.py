"""Finds a run's folder from its id, a prefix of its id, or its path."""

import dataclasses
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipelines.cache.locks import hold
from pipelines.records.registry import SCHEME, Registry
from pipelines.records.tracking.database import DATABASE, database_uri
from pipelines.records.tracking.tracker import RunStore
from stages.core.errors import UserError
from stages.core.params import Config, run_fields
from stages.core.store import staged

_ID_PREFIX = re.compile(r"[0-9a-f]{1,32}")


def locate_run(run: str, home: str | Path, tracking_uri: str | None = None) -> Path:
    """A local folder of `run`. One that only the tracking store has is downloaded under `home`."""
    home, path = Path(home).expanduser().resolve(), Path(run).expanduser()
    if run and _is_run(path):
        return path.resolve()
    if not _ID_PREFIX.fullmatch(run):
        raise UserError(f"{run!r} is neither a run's id nor a folder that holds a config.json.")
    found = {
        folder.name: folder
        for parent in (home / "downloads", home)
        for folder in parent.glob(f"{run}*")
        if _is_run(folder)
    }
    uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri and (home / DATABASE).exists():
        uri = database_uri(home)
    if found or not uri:
        return found[_only(run, list(found), str(home))]
    store = RunStore(uri)
    run_id = _only(run, store.run_ids(run), f"{home} or at {store.uri}")
    folder = home / "downloads" / run_id
    with hold(home / "downloads" / ".lock"):
        if not folder.exists():
            with staged(folder) as draft:
                store.download(run_id, draft)
                if not _is_run(draft):
                    raise UserError(f"Run {run_id} at {store.uri} has no files; did it finish?")
    return folder


def locate_model(given: str, config: Config) -> Path:
    """A file, or a run's folder. A registered model is its run where that can still be found."""
    home, uri = config.get("home", "runs"), (config.get("tracking") or {}).get("uri")
    if given.startswith(SCHEME):
        registered = Registry(config).fetch(given)
        with suppress(UserError):
            if registered.run_id:
                return locate_run(registered.run_id, home, uri)
        return registered.file
    path = Path(given).expanduser()
    if path.suffix and not path.exists():
        raise UserError(f"there is no file at {given} (looking from {Path.cwd()}).")
    return path.resolve() if path.is_file() else locate_run(given, home, uri)


def with_located_runs(params: Any, config: Config) -> Any:
    folders = {}
    for name in run_fields(params):
        try:
            folders[name] = locate_model(str(getattr(params, name)), config)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    return dataclasses.replace(params, **folders) if folders else params


def _is_run(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def _only(prefix: str, run_ids: list[str], where: str) -> str:
    if not run_ids:
        raise UserError(f"There is no run {prefix} in {where}. Check home and tracking.uri.")
    if len(run_ids) > 1:
        some = ", ".join(sorted(run_ids)[:3])
        raise UserError(f"{len(run_ids)} runs start with {prefix}, such as {some}. Give more.")
    return run_ids[0]
