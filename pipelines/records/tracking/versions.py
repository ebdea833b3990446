"""What the tracking process does in the model registry. Any request may be made twice.

All of it keeps to Unity Catalog's rules, which are the strictest.
"""

import json
import shutil
import time
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from pipelines.records.tracking.answers import ABSENT, PRESENT, all_pages, ignoring
from pipelines.records.tracking.model_lock import locked
from pipelines.records.tracking.process import TrackingError

_MOST_TRIES = 3
_VERSIONS_TAG = "mlflow.modelVersions"


def find(client: Any, name: str, alias: str | None, version: str | None) -> dict[str, Any]:
    if alias:
        found = client.get_model_version_by_alias(name, alias)
    else:
        found = client.get_model_version(name, version)
    return {
        "name": found.name,
        "version": str(found.version),
        "run_id": found.run_id or None,
        "created": found.creation_timestamp,
    }


def holder(client: Any, name: str, alias: str) -> str | None:
    """The version that `alias` points at, if the model and the alias exist."""
    with ignoring(*ABSENT):
        aliases = client.get_registered_model(name).aliases
        # A registry that ignores an alias's case lists it in lower case.
        if version := aliases.get(alias) or aliases.get(alias.lower()):
            return str(version)
    return None


def download(client: Any, name: str, version: str, folder: str) -> None:
    # By this URI, as Unity Catalog opens its storage only to a request that names the version.
    with TemporaryDirectory() as spare:
        found = download_artifacts(f"models:/{name}/{version}", dst_path=spare)
        shutil.copytree(found, folder, dirs_exist_ok=True)


def promote(
    client: Any, name: str, alias: str | None, run_id: str, expected: str | None, note: str
) -> dict[str, Any]:
    """Registers the run's model, unless it is a version already, and points `alias` at it.

    `alias` must still point at version `expected`, or at none if that is None.
    """
    run = client.get_run(run_id)
    if run.info.status != "FINISHED":
        raise TrackingError(f"run {run_id} is {run.info.status} there, so its files may be missing")
    _create_if_absent(client, name)
    version = _version_of(client, name, run_id)
    if alias is None:
        return {"version": version or _register(client, name, run, note), "former": None}
    # The lock needs a version to point at. Where it can, a job registers only once it has won.
    if (anchor := _checked_holder(client, name, alias, expected, version)) is None:
        anchor = version = version or _register(client, name, run, note)
    for _ in range(_MOST_TRIES):
        with locked(client, name, anchor) as deadline:
            version = version or _version_of(client, name, run_id)
            former = _checked_holder(client, name, alias, expected, version)
            version = version or _register(client, name, run, note)
            if time.time() < deadline:
                client.set_registered_model_alias(name, alias, version)
                return {"version": version, "former": None if former == version else former}
    raise TrackingError(f"the registry answers too slowly for {alias} to be moved safely")


def _checked_holder(
    client: Any, name: str, alias: str, expected: str | None, own: str | None
) -> str | None:
    held = holder(client, name, alias)
    if held == expected or (own and held == own):
        return held
    aim = f"to replace version {expected}" if expected else f"to be the first {alias}"
    now = f"version {held}" if held else "unset"
    raise TrackingError(f"the model was {aim}, and {alias} is now {now}")


def _create_if_absent(client: Any, name: str) -> None:
    """Looks first, since a job may have the right to add versions and not to create models."""
    with ignoring(*ABSENT):
        client.get_registered_model(name)
        return
    with ignoring(*PRESENT):
        client.create_registered_model(name)


def _version_of(client: Any, name: str, run_id: str) -> str | None:
    """Unity Catalog filters by name alone, and keeps a version whose upload broke off."""
    by_name = f'name = "{name}"' if "'" in name else f"name = '{name}'"
    for found in all_pages(client.search_model_versions, by_name):
        if found.run_id == run_id and found.status == "READY":
            return str(found.version)
    return None


def _register(client: Any, name: str, run: Any, note: str) -> str:
    outputs = run.outputs.model_outputs if run.outputs else ()
    model_id = outputs[0].model_id if outputs else None
    source = f"{run.info.artifact_uri}/model"
    if model_id:
        source = client.get_logged_model(model_id).artifact_location
    details = {"description": note, "model_id": model_id}
    version = str(client.create_model_version(name, source, run.info.run_id, **details).version)
    if model_id:
        # The version stands even where the job may not edit the logged model.
        with suppress(MlflowException):
            _show_as_registered(client, model_id, {"name": name, "version": version})
    return version


def _show_as_registered(client: Any, model_id: str, version: dict[str, str]) -> None:
    """A logged model's page reads its versions from a tag, which only some servers set."""
    known = json.loads(client.get_logged_model(model_id).tags.get(_VERSIONS_TAG, "[]"))
    if version not in [{key: str(value) for key, value in each.items()} for each in known]:
        client.set_logged_model_tags(model_id, {_VERSIONS_TAG: json.dumps([*known, version])})
