"""Finds a run's folder from its id, a prefix of its id, or its path."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any, get_type_hints

from pipelines.errors import UserError
from pipelines.hints import alternatives
from pipelines.locks import hold
from pipelines.params import Config
from pipelines.stage import RunFolder
from pipelines.store import staged
from pipelines.tracking import DATABASE, RunStore, database_uri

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


def run_fields(params: Any) -> list[str]:
    """The fields of `params` that name a run."""
    hints = get_type_hints(type(params)) if dataclasses.is_dataclass(params) else {}
    named = (name for name, hint in hints.items() if RunFolder in alternatives(hint))
    return [name for name in named if getattr(params, name) is not None]


def with_located_runs(params: Any, config: Config) -> Any:
    home, uri = config.get("home", "runs"), (config.get("tracking") or {}).get("uri")
    folders = {}
    for name in run_fields(params):
        if (file := Path(getattr(params, name)).expanduser()).is_file():
            folders[name] = file.resolve()
            continue
        try:
            folders[name] = locate_run(str(getattr(params, name)), home, uri)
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
