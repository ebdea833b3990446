"""Composes a config with Hydra, and resolves it into the plain dict that the engine runs."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import CSafeLoader, YAMLError, load

from pipelines.credentials import through_environment
from pipelines.defaults import declared_settings, default_config, keys_read_by
from pipelines.errors import UserError
from pipelines.names import mapping_at, suggestion
from pipelines.overrides import quoted_override
from pipelines.params import Setting

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries conf/ and experiments/ inside this package; a checkout has them beside it.
_BUNDLE = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF = _BUNDLE / "conf"
HYDRA_VERSION = "1.3"

_MUST_BE_SET = "<must be set>"
_INTERPOLATED_KEY = re.compile(r"\$\{(\w+)[.}]")
_PLUGIN = re.compile(r"Could not find 'hydra/(launcher|sweeper)/")
_REFUSED_KEY = re.compile(r"Could not override '([\w.]+)'\.\nTo append to your config")


def compose(overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The config that the command would run, given the same overrides."""
    with explained_errors():
        register_configs()
        quoted = [quoted_override(override, bundled_settings()) for override in overrides]
        with hydra.initialize_config_dir(str(CONF), version_base=HYDRA_VERSION):
            composed = hydra.compose("config", quoted)
            resolved = resolve(composed)
    for warning in unread_warnings(composed, overrides):
        warnings.warn(warning, stacklevel=3)
    return resolved


def override_values(overrides: Sequence[str]) -> dict[str, Any]:
    """By dotted key, for a config that is already resolved. A new key needs its `+`."""
    values = {}
    for text in overrides:
        with explained_errors():
            parsed = OverridesParser.create().parse_override(
                quoted_override(text, bundled_settings())
            )
        key = parsed.key_or_group
        if parsed.is_sweep_override() or parsed.is_delete():
            raise UserError(f"Write {key}=VALUE, with one value.")
        if key in ("cluster", "experiment", "pipeline"):
            raise UserError(f"The run's graph is fixed by its record. Remove {text}.")
        if key not in _known_keys() and not (text.startswith("+") or key.startswith("pipeline.")):
            raise _unknown(key)
        values[key] = parsed.value()
    return values


@cache
def bundled_settings() -> dict[str, Setting]:
    return declared_settings(map(_bundled, sorted((CONF / "pipeline").glob("*.yaml"))))


def register_configs() -> None:
    """Tells Hydra of the stages' defaults, the bundled experiments and those in ./experiments."""
    store = ConfigStore.instance()
    store.store("stage_defaults", default_config(bundled_settings()))
    store.repo.pop("experiment", None)
    for folder in dict.fromkeys([_BUNDLE / "experiments", Path("experiments").resolve()]):
        for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
            store.store(path.stem, _for_hydra(_read(path)), group="experiment", package="_global_")


def resolve(composed: DictConfig) -> dict[str, Any]:
    """Refuses a key that nothing reads, which is how a misspelling in a file shows."""
    written = cast(dict[str, Any], OmegaConf.to_container(composed))
    for key in _unset(written):
        raise UserError(f"{key} has no value; add {key}=... to the command.")
    config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True))
    known = _known_keys()
    sections = {key.partition(".")[0] for key in known if "." in key}
    read = _read_keys(written, config.get("pipeline"))
    for key, value in config.items():
        if key in sections:
            if key in _aliases() and isinstance(value, str):
                raise UserError(f"{key} is a section of keys. Write {_aliases()[key]}={value}.")
            for name in mapping_at(key, value):
                if f"{key}.{name}" not in known:
                    raise _unknown(f"{key}.{name}")
        elif key not in known | read:
            raise _unknown(key)
    return config


def unread_warnings(composed: DictConfig, overrides: Sequence[str]) -> list[str]:
    """Of overrides that only another pipeline reads. An experiment's file may serve several."""
    written = cast(dict[str, Any], OmegaConf.to_container(composed))
    pipeline = cast(dict[str, Any], OmegaConf.to_container(composed.pipeline, resolve=True))
    engine = {key.partition(".")[0] for key in declared_settings([])}
    unread = written.keys() - engine - _read_keys(written, pipeline) - {"pipeline"}
    keys = (override.lstrip("+").partition("=")[0] for override in overrides)
    return [
        f"{key} has no effect, as this pipeline does not read it."
        for key in keys
        if key.partition(".")[0] in unread
    ]


@contextmanager
def explained_errors() -> Iterator[None]:
    """Turns what Hydra, OmegaConf and YAML raise into short user errors."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if refused := _REFUSED_KEY.match(str(error)):
            raise _unknown(refused[1]) from error
        message = str(error).partition("Config search path:")[0].partition("    object_type=")[0]
        if isinstance(error.__cause__, OmegaConfBaseException | YAMLError):
            message += "\n" + str(error.__cause__).partition("\n")[0]
        if _PLUGIN.search(message):
            message = f"{message.strip()}\nInstall Rankline's sweeps extra for more of them."
        raise UserError(message.strip()) from error


def _read_keys(written: dict[str, Any], pipeline: Any) -> set[str]:
    named = keys_read_by(mapping_at("pipeline", pipeline))
    return named | set(_INTERPOLATED_KEY.findall(str(written)))


def _known_keys() -> set[str]:
    return {"pipeline", *bundled_settings(), *_bundled(CONF / "config.yaml")} - {
        "defaults",
        "hydra",
    }


def _aliases() -> dict[str, str | None]:
    return _bundled(CONF / "aliases.yaml")


def _unknown(key: str) -> UserError:
    known = _known_keys()
    section, _, name = str(key).rpartition(".")
    if name in _aliases():
        meant = _aliases()[name]
        advice = f"Did you mean {meant}?" if meant else "It has no counterpart here; remove it."
        return UserError(f"Unknown key {key}. {advice}")
    elsewhere = sorted(other for other in known if other.rpartition(".")[2] == name)
    if elsewhere:
        return UserError(f"Unknown key {key}. Did you mean {' or '.join(elsewhere)}?")
    if section.startswith("pipeline"):
        return UserError(f"Unknown key {key}. To add it, write +{key}=...")
    siblings = [other for other in known if other.startswith(f"{section}.")]
    if not siblings and not section:
        siblings = list({other.partition(".")[0] for other in known})
    return UserError(f"Unknown key {key}. {suggestion(key, siblings or known)}")


def _for_hydra(tree: Any) -> Any:
    """Hides credentials, and respells ???, which a merge would replace with the key's default."""
    if isinstance(tree, dict):
        return {key: _for_hydra(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return list(map(_for_hydra, tree))
    if tree == MISSING:
        return _MUST_BE_SET
    return through_environment(tree) if isinstance(tree, str) else tree


def _unset(tree: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _unset(value, f"{prefix}{key}.")
        elif value in (MISSING, _MUST_BE_SET):
            yield f"{prefix}{key}"


@cache
def _bundled(path: Path) -> dict[str, Any]:
    """Many times faster than OmegaConf, and enough to learn a file's keys and names."""
    return load(path.read_bytes(), CSafeLoader)


def _read(path: Path) -> dict[str, Any]:
    try:
        content = OmegaConf.to_container(OmegaConf.load(path))
    except (YAMLError, OmegaConfBaseException, UnicodeDecodeError, OSError) as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    return dict(mapping_at(str(path), content))
