"""Decides which functions the config of someone else's run may name."""

import inspect
from collections.abc import Collection, Iterator, Mapping
from types import NoneType
from typing import Any, get_type_hints

from stages.core.errors import UserError
from stages.core.names import import_function, mapping_at
from stages.core.stage import Device
from stages.core.trust import allowing_only, check_allowed, is_within

_OWN_PACKAGE = "stages"


def check_names(pipeline: Mapping[str, Any], allowed: Collection[str]) -> None:
    """Refuses, before importing it, a module that is neither the package's nor `allowed`."""
    names = list(_named_functions(pipeline))
    with allowing_only([_OWN_PACKAGE, *allowed]):
        for place, dotted in names:
            check_allowed(place, dotted)
    for place, dotted in names:
        if not is_within(dotted, allowed) and not _is_harmless(place, dotted):
            raise UserError(f"{place} names {dotted!r}, which is not meant for that place.")


def _is_harmless(place: str, dotted: str) -> bool:
    """Rules out what our modules merely import, and our functions that exist to write files."""
    function = import_function(place, dotted)
    if not (inspect.isfunction(function) and is_within(function.__module__, [_OWN_PACKAGE])):
        return False
    result = get_type_hints(function).get("return", NoneType)
    if place.endswith((".factory", ".backend")):
        return Device in getattr(result, "__mro__", ())
    return result is not NoneType or hasattr(function, "has_effect")


def _named_functions(pipeline: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Every name that building the graph and opening the device would import."""
    backend = mapping_at("pipeline.backend", pipeline.get("backend"))
    yield "pipeline.backend.factory", str(backend.get("factory"))
    workers = mapping_at("pipeline.workers", pipeline.get("workers"))
    deals = mapping_at("pipeline.workers.deal", workers.get("deal"))
    yield from (
        (f"pipeline.workers.{key}", str(workers[key]))
        for key in ("backend", "count", "obstacle")
        if key in workers
    )
    yield from ((f"pipeline.workers.deal.{name}", str(to)) for name, to in deals.items())
    waiting = _entries("pipeline.nodes", pipeline.get("nodes"))
    for place, spec in waiting:
        if "repeat" in spec:
            waiting += _entries(f"{place}.body", spec.get("body"))
            waiting += _entries(place, {"until": spec.get("until") or None})
        else:
            yield f"{place}.stage", str(spec.get("stage"))


def _entries(place: str, nodes: object) -> list[tuple[str, Mapping[str, Any]]]:
    specs = {f"{place}.{name}": spec for name, spec in mapping_at(place, nodes).items()}
    return [(at, mapping_at(at, spec)) for at, spec in specs.items() if spec is not None]
