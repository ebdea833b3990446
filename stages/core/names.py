"""Looks up what a config names, and says what was probably meant when there is no such thing."""

import difflib
import importlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from stages.core.errors import UserError

_MOST_CHOICES = 40


def suggestion(name: object, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(str(name), known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    if len(known) > _MOST_CHOICES:
        return f"The {len(known):,} choices include {', '.join(sorted(known)[:8])}."
    return f"The choices are {', '.join(sorted(known))}." if known else "Remove it."


def first_few(names: Sequence[str], most: int) -> str:
    """A list for a message, such as "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def mapping_at(place: str, value: object) -> Mapping[str, Any]:
    """`value` as a mapping, with null for an empty one."""
    if not isinstance(value, Mapping | None):
        raise UserError(f"{place} must be a mapping of keys to values, not {value!r}.")
    return value or {}


def flattened(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= flattened(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def checked_keys(
    place: str, value: object, required: Collection[str] = (), optional: Collection[str] = ()
) -> Mapping[str, Any]:
    mapping = mapping_at(place, value)
    known = [*required, *optional]
    for key in mapping:
        if key not in known:
            raise UserError(f"Unknown key {place}.{key}. {suggestion(key, known)}")
    for key in required:
        if mapping.get(key) is None:
            raise UserError(f"{place}.{key} is missing; set it.")
    return mapping


def import_function(place: str, dotted: object) -> Any:
    module_name, _, name = str(dotted).rpartition(".")
    if not module_name or module_name.startswith("."):
        raise UserError(f"{place} must name a function as module.function, not {dotted!r}.")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise UserError(f"{place}: cannot import {dotted}: {error}.") from error
    if not callable(getattr(module, name, None)):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise UserError(
            f"{place}: {module_name} has no function {name}. {suggestion(name, functions)}"
        )
    return getattr(module, name)
