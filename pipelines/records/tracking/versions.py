"""What the tracking process does in the model registry. Any request may be made twice."""

import shutil
from tempfile import TemporaryDirectory
from typing import Any

from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from pipelines.records.tracking.process import TrackingError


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


def download(client: Any, name: str, version: str, folder: str) -> None:
    source = client.get_model_version_download_uri(name, version)
    with TemporaryDirectory() as spare:
        found = download_artifacts(source, dst_path=spare, tracking_uri=client.tracking_uri)
        shutil.copytree(found, folder, dirs_exist_ok=True)


def promote(
    client: Any, name: str, alias: str | None, run_id: str, expected: str | None, note: str
) -> dict[str, Any]:
    """Registers the run's model, unless it is a version already, and points `alias` at it.

    If `alias` is in use and `expected` is given, it must still point at that version.
    """
    run = client.get_run(run_id)
    if run.info.status != "FINISHED":
        raise TrackingError(f"run {run_id} is {run.info.status} there, so its files may be missing")
    try:
        registered = client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        registered = client.get_registered_model(name)
    versions = client.search_model_versions(f"run_id = '{run.info.run_id}'")
    version = next((str(found.version) for found in versions if found.name == name), None)
    former = str(registered.aliases[alias]) if alias in registered.aliases else None
    if expected and former not in (None, expected, version):
        raise TrackingError(
            f"the model was compared with version {expected}, and {alias} is now version {former}"
        )
    if version is None:
        outputs = run.outputs.model_outputs if run.outputs else ()
        model_id = outputs[0].model_id if outputs else None
        source = f"{run.info.artifact_uri}/model"
        if model_id:
            source = client.get_logged_model(model_id).artifact_location
        details = {"description": note, "model_id": model_id}
        version = str(client.create_model_version(name, source, run_id, **details).version)
    if alias:
        client.set_registered_model_alias(name, alias, version)
    return {"name": name, "version": version, "former": None if former == version else former}
