"""Fills a parameter dataclass, or a function's arguments, from the config.

A graph says where the values are: a config key, a list of config keys, or a mapping of the values
themselves. A key named like a field gives that field; any other key is a section holding the rest.
"""

import ast
import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from stages.core.errors import UserError
from stages.core.hints import allows_none, alternatives, type_hints
from stages.core.names import checked_keys, mapping_at
from stages.core.stage import COLUMN, RANK, RunFolder

T = TypeVar("T")
Config = Mapping[str, Any]

REQUIRED = inspect.Parameter.empty
_NOUNS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    RunFolder: "a run's id or folder",
}


@dataclass(frozen=True)
class Setting:
    hint: Any
    default: Any


def settings_of(target: Callable[..., Any]) -> dict[str, Setting]:
    return dict(_settings(target))


@cache
def _settings(target: Any) -> dict[str, Setting]:
    hints = type_hints(target)
    defaults = {name: p.default for name, p in inspect.signature(target).parameters.items()}
    for field in dataclasses.fields(target) if dataclasses.is_dataclass(target) else ():
        if field.init and field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    return {name: Setting(hints.get(name, Any), default) for name, default in defaults.items()}


def with_settings(config: Config, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `config` with these dotted keys set."""
    changed = dict(config)
    for key, value in settings.items():
        section, _, rest = key.partition(".")
        changed[section] = (
            with_settings(changed.get(section) or {}, {rest: value}) if rest else value
        )
    return changed


def source_keys(source: object) -> list[str]:
    """The top-level config keys that a `params` entry names."""
    if isinstance(source, str):
        return [source]
    return [str(key) for key in source] if isinstance(source, list | tuple) else []


def config_keys(target: Callable[..., Any], source: object) -> dict[str, Setting]:
    """The settings of `target` that `source` puts in the config, by dotted key."""
    settings, keys = settings_of(target), source_keys(source)
    found = {key: settings[key] for key in keys if key in settings}
    for section in (key for key in keys if key not in settings):
        found |= {f"{section}.{name}": s for name, s in settings.items() if name not in keys}
    return found


def arguments_for(
    target: Callable[..., Any], source: object, config: Config, place: str
) -> dict[str, Any]:
    """Checked values for `target`. What the config leaves out keeps its default."""
    settings, keys = settings_of(target), source_keys(source)
    places = {name: f"{place}.{name}" for name in settings}
    given = {} if keys else dict(checked_keys(place, source, optional=settings))
    in_sections = [name for name in settings if name not in keys]
    for key in keys:
        if key in settings:
            places[key] = key
            given |= {key: config[key]} if key in config else {}
        else:
            places |= {name: f"{key}.{name}" for name in in_sections if name not in given}
            given |= checked_keys(key, config.get(key), optional=in_sections)
    for name, setting in settings.items():
        is_unset = name not in given or (given[name] is None and not allows_none(setting.hint))
        if setting.default is REQUIRED and is_unset:
            raise UserError(f"{places[name]} is missing; set it.")
    return {name: converted(places[name], v, settings[name].hint) for name, v in given.items()}


def build_params(kind: Callable[..., T], source: object, config: Config, place: str) -> T:
    arguments = arguments_for(kind, source, config, place)
    try:
        return kind(**arguments)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"{', '.join(source_keys(source)) or place}: {error}") from error


@cache
def _run_fields(kind: Any) -> list[str]:
    return [name for name, hint in type_hints(kind).items() if RunFolder in alternatives(hint)]


def run_fields(params: Any) -> list[str]:
    """The fields of `params` that name a run."""
    kind: Any = type(params)
    named = _run_fields(kind) if dataclasses.is_dataclass(params) else []
    given = (name for name in named if getattr(params, name) is not None)
    return [name for name in given if not str(getattr(params, name)).startswith((COLUMN, RANK))]


def converted(key: str, value: Any, hint: Any) -> Any:
    """`value` as the type `hint`: lists become tuples, and whole numbers floats, where asked."""
    if value is None and allows_none(hint):
        return None
    members = alternatives(hint)
    if type(value) in members:
        return value
    if isinstance(value, str) and any(get_origin(member) in (tuple, dict) for member in members):
        value = _container_in(value)
    failure = None
    for member in members:
        if _has_shape(value, member):
            try:
                return _convert(key, value, member)
            except UserError as error:
                failure = error
    if failure is not None:
        raise failure
    nouns = [*map(_noun, members), *(["null"] if allows_none(hint) else [])]
    remedy = " Put it in quotes." if str in members and isinstance(value, int | float) else ""
    shown = "null" if value is None else repr(value)
    raise UserError(f"{key} must be {' or '.join(dict.fromkeys(nouns))}, not {shown}.{remedy}")


def _container_in(text: str) -> Any:
    """The list or mapping that text such as `(1,0,-1)` spells, or else the text."""
    try:
        found = ast.literal_eval(text) if text.startswith(("(", "[", "{")) else text
    except (ValueError, SyntaxError, TypeError):
        return text
    return [found] if isinstance(found, int | float) else found


def _has_shape(value: Any, hint: Any) -> bool:
    kind, items = get_origin(hint) or hint, get_args(hint)
    if kind is Any:
        return True
    if kind is Literal:
        return any(type(value) is type(item) and value == item for item in items)
    if kind is tuple and items and items[-1] is not ...:
        return isinstance(value, list | tuple) and len(value) == len(items)
    if kind in (tuple, list, Sequence):
        return isinstance(value, list | tuple)
    if kind in (dict, Mapping) or dataclasses.is_dataclass(kind):
        return isinstance(value, Mapping)
    if isinstance(value, bool):
        return kind is bool
    if kind is bool:
        return isinstance(value, int) and value in (0, 1)
    if kind is float:
        return isinstance(value, int | float)
    if kind is int and isinstance(value, float):
        return value.is_integer()
    return isinstance(value, str | Path if kind in (Path, RunFolder) else kind)


def _convert(key: str, value: Any, hint: Any) -> Any:
    kind, items = get_origin(hint) or hint, get_args(hint)
    if kind in (tuple, list, Sequence):
        if kind is not tuple or not items or items[-1] is ...:
            items = (items[0] if items else Any,) * len(value)
        values = [converted(f"{key}[{i}]", v, items[i]) for i, v in enumerate(value)]
        return values if kind is list else tuple(values)
    if kind in (dict, Mapping):
        key_hint, value_hint = items or (Any, Any)
        return {
            converted(f"A key of {key}", k, key_hint): converted(f"{key}.{k}", v, value_hint)
            for k, v in value.items()
        }
    if dataclasses.is_dataclass(kind):
        return build_params(hint, mapping_at(key, value), {}, key)
    if kind in (Path, RunFolder):
        return Path(value)
    return kind(value) if kind in (bool, int, float) else value


def _noun(hint: Any) -> str:
    kind, items = get_origin(hint) or hint, get_args(hint)
    if kind is Literal:
        return f"one of {', '.join(map(str, items))}"
    if kind is tuple and items and items[-1] is not ...:
        return f"a list of {len(items)}"
    if kind in (tuple, list, Sequence):
        return "a list in square brackets"
    if kind in (dict, Mapping) or dataclasses.is_dataclass(kind):
        return "a mapping"
    return _NOUNS.get(kind) or kind.__name__
