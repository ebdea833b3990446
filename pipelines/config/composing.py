"""Composes a config with Hydra, and resolves it into the plain dict that the engine runs."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from yaml import YAMLError

from pipelines.config.defaults import declared_settings, keys_read_by
from pipelines.config.plain import plain_config
from pipelines.config.sources import (
    CONF,
    MUST_BE_SET,
    bundled_file,
    bundled_settings,
    hydra_compose,
)
from stages.core.errors import UserError
from stages.core.names import flattened, mapping_at, suggestion

_INTERPOLATED_KEY = re.compile(r"\$\{(\w+)[.}]")


def compose(overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The config that the command would run, given the same overrides."""
    with explained_errors():
        composed = plain_config(overrides) or _by_hydra(overrides)
        resolved = resolve(composed)
    for warning in unread_warnings(composed, overrides):
        warnings.warn(warning, stacklevel=3)
    return resolved


def _by_hydra(overrides: Sequence[str]) -> Any:
    from pipelines.config.overrides import quoted_override

    return hydra_compose([quoted_override(word, bundled_settings()) for word in overrides])


def override_values(overrides: Sequence[str]) -> dict[str, Any]:
    """Each word's value by dotted key, to change a resolved config. A new key needs its `+`."""
    from hydra.core.override_parser.overrides_parser import OverridesParser

    from pipelines.config.overrides import quoted_override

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


def resolve(composed: Any) -> dict[str, Any]:
    """Refuses a key that nothing reads, which is how a misspelling in a file shows."""
    written = _as_dict(composed, resolve=False)
    for key, value in flattened(written).items():
        if value in ("???", MUST_BE_SET):
            raise UserError(f"{key} has no value; add {key}=... to the command.")
    config = _as_dict(composed, resolve=True)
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


def unread_warnings(composed: Any, overrides: Sequence[str]) -> list[str]:
    """A warning for each override that only another pipeline reads.

    An experiment's file gets none, since it may serve several pipelines.
    """
    written, pipeline = _as_dict(composed, resolve=False), _as_dict(composed["pipeline"], True)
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
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in ("hydra", "omegaconf", "yaml"):
            raise
        raise _explained(error) from error


def _explained(error: Exception) -> UserError:
    from hydra.errors import ConfigCompositionException, MissingConfigException
    from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

    cause = error.__cause__
    is_override = isinstance(error, ConfigCompositionException)
    if is_override and isinstance(cause, ConfigAttributeError | ConfigKeyError) and cause.full_key:
        return _unknown(cause.full_key)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        advice = suggestion(name, error.options or [])
        if group in ("hydra/launcher", "hydra/sweeper"):
            advice += " Install Rankline's sweeps extra for more of them."
        return UserError(f"There is no {group or 'config'} named {name!r}. {advice}")
    message = _first_line(error) if isinstance(error, OmegaConfBaseException) else str(error)
    if isinstance(cause, OmegaConfBaseException | YAMLError):
        message += "\n" + _first_line(cause)
    return UserError(message.strip())


def _first_line(error: Exception) -> str:
    key = getattr(error, "full_key", None)
    return (f"{key}: " if key else "") + str(error).partition("\n")[0]


def _as_dict(composed: Any, resolve: bool) -> dict[str, Any]:
    if isinstance(composed, dict):
        return composed
    from omegaconf import OmegaConf

    return cast(dict[str, Any], OmegaConf.to_container(composed, resolve=resolve))


def _read_keys(written: dict[str, Any], pipeline: Any) -> set[str]:
    named = keys_read_by(mapping_at("pipeline", pipeline))
    return named | set(_INTERPOLATED_KEY.findall(str(written)))


def _known_keys() -> set[str]:
    in_file = bundled_file(CONF / "config.yaml").keys() - {"defaults", "hydra"}
    return {"pipeline", *bundled_settings(), *in_file}


def _aliases() -> dict[str, str | None]:
    return bundled_file(CONF / "aliases.yaml")


def _unknown(key: str) -> UserError:
    known = _known_keys()
    section, _, name = str(key).rpartition(".")
    if any(str(key).startswith(f"{setting}.") for setting in known if "." in setting):
        return UserError(f"{key} is not set so far. To add it, write + before the setting.")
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
