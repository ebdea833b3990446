"""MLflow's model registry: the versions that `models:/NAME@ALIAS` names, and new ones."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipelines.cache.locks import hold
from pipelines.records.credentials import without_credentials
from pipelines.records.tracking.database import DATABASE, database_uri
from pipelines.records.tracking.process import TrackingError
from pipelines.records.tracking.tracker import RunStore, brief_reason, tracking_uri
from stages.core.content import json_digest
from stages.core.errors import UserError
from stages.core.params import Config
from stages.core.store import staged

SCHEME = "models:/"
_URI = re.compile(rf"{SCHEME}(?P<name>[^/@:]+)(@(?P<alias>[\w-]+)|/(?P<version>[0-9]+))?")
_RESERVED_ALIAS = re.compile(r"latest|v[0-9]+", re.IGNORECASE)
_CALLS = "pipelines.records.tracking.versions"
_OUR_LOADERS = "stages."


@dataclass(frozen=True)
class Registered:
    file: Path
    """The model's own file."""
    run_id: str | None
    """The run that made it, if that is one of Rankline's."""


class Registry:
    """The one that belongs to a config's tracking store."""

    def __init__(self, config: Config) -> None:
        self._home = Path(config.get("home", "runs")).expanduser().resolve()
        self._uri = tracking_uri((config.get("tracking") or {}).get("uri"), self._home)

    def version(self, uri: str) -> dict[str, Any]:
        parts = _URI.fullmatch(uri)
        if parts is None or not (parts["alias"] or parts["version"]):
            raise UserError(f"Write {SCHEME}NAME@ALIAS or {SCHEME}NAME/VERSION, not {uri}.")
        remedy = "Check the name, home and tracking.uri. The first model gets there by promote."
        if self._is_absent():
            raise UserError(f"There is no {uri}, as {self._home} has no registry. {remedy}")
        return self._call(f"read {uri}", remedy, "find", **parts.groupdict())

    def fetch(self, uri: str) -> Registered:
        from yaml import YAMLError, safe_load

        version, downloads = self.version(uri), self._home / "downloads"
        # A model that is deleted and registered again counts its versions from 1 again.
        folder = downloads / f"model-{json_digest(version)[:16]}"
        with hold(downloads / ".lock"):
            if not folder.exists():
                with staged(folder) as draft:
                    place = {"name": version["name"], "version": version["version"]}
                    remedy = "Check that its files are still there."
                    self._call(f"download {uri}", remedy, "download", **place, folder=str(draft))
        try:
            flavors = safe_load((folder / "MLmodel").read_bytes())["flavors"]
            generic = flavors.get("python_function", {})
            is_ours = generic.get("loader_module", "").startswith(_OUR_LOADERS)
            flavor = generic if is_ours else flavors.get("lightgbm") or flavors["xgboost"]
            file = folder / Path(flavor["data"]).name
        except (OSError, YAMLError, LookupError, TypeError):
            raise UserError(
                f"{uri} is not a model of Rankline, LightGBM or XGBoost. To compare with it, "
                "write its scores to a file and give that."
            ) from None
        return Registered(file, version["run_id"] if is_ours else None)

    def incumbent(self, target: str, baseline: object) -> str | None:
        """The version that a job which starts now may replace as `target`, if there is one.

        That is the alias's version, unless `baseline` names another version of the same model.
        """
        name, alias = name_and_alias(target)
        if alias is None or self._is_absent():
            return None
        remedy = "Check promote, tracking.uri and MLFLOW_REGISTRY_URI."
        held = self._call(f"read {target}", remedy, "holder", name=name, alias=alias)
        rival = _URI.fullmatch(str(baseline))
        # Unity Catalog ignores the case of a name.
        is_same_model = rival and rival["name"] in (name, name.lower())
        return rival["version"] if held and rival and is_same_model else held

    def promote(self, target: str, run_id: str, incumbent: str | None, note: str) -> dict[str, Any]:
        """Gives the run's `version`, and the `former` one. Only `incumbent` may be replaced."""
        name, alias = name_and_alias(target)
        remedy = (
            "The gate holds, and the run is kept. To try again, use pipeline=compare "
            f"model={run_id} with the same gate, and the model now in service as the baseline."
        )
        arguments = {"name": name, "alias": alias, "run_id": run_id, "expected": incumbent}
        return self._call(f"promote to {target}", remedy, "promote", **arguments, note=note)

    def _is_absent(self) -> bool:
        is_own = self._uri == database_uri(self._home) and not os.environ.get("MLFLOW_REGISTRY_URI")
        return is_own and not (self._home / DATABASE).exists()

    def _call(self, action: str, remedy: str, function: str, **arguments: Any) -> Any:
        home = self._home if self._uri == database_uri(self._home) else None
        where = without_credentials(os.environ.get("MLFLOW_REGISTRY_URI") or self._uri)
        try:
            return RunStore(self._uri, home).apply(f"{_CALLS}.{function}", **arguments)
        except TrackingError as error:
            raise UserError(
                f"Cannot {action} at {where}: {brief_reason(error)}. {remedy}"
            ) from None


def pin_versions(config: Config, say: Callable[[str], None]) -> Config:
    """`config` with the version that each alias has now, so that its record replays later."""
    pinned = dict(config)
    for key, value in config.items():
        if key != "promote" and isinstance(value, str) and value.startswith(SCHEME):
            try:
                version = Registry(config).version(value)
            except UserError as error:
                raise UserError(f"{key}: {error}") from None
            pinned[key] = f"{SCHEME}{version['name']}/{version['version']}"
            if pinned[key] != value:
                say(f"{key}: {value} is version {version['version']}.")
    return pinned


def name_and_alias(uri: str) -> tuple[str, str | None]:
    parts = _URI.fullmatch(uri)
    if parts is None or parts["version"]:
        raise UserError(f"promote must be {SCHEME}NAME@ALIAS or {SCHEME}NAME, not {uri}.")
    if _RESERVED_ALIAS.fullmatch(parts["alias"] or ""):
        raise UserError(f"promote: MLflow reserves the alias {parts['alias']}. Choose another.")
    return parts["name"], parts["alias"]
