"""Keeps the import paths of earlier releases working, from the table in moved_names.toml."""

import pkgutil
import sys
import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

MOVED: dict[str, str] = tomllib.loads(
    Path(__file__).with_name("moved_names.toml").read_text(encoding="utf-8")
)


def current_name(dotted: str) -> str:
    """What a module, or a name within one, is called in this release."""
    start = dotted
    while start and start not in MOVED:
        start = start.rpartition(".")[0]
    return MOVED[start] + dotted.removeprefix(start) if start else dotted


def current_path(path: str) -> str:
    """The same for a file, named from the folder that holds the packages."""
    stem, dot, suffix = path.rpartition(".")
    name = stem.replace("/", ".")
    return (
        path if current_name(name) == name else current_name(name).replace(".", "/") + dot + suffix
    )


class MovedNames:
    """An import hook. It stands in for modules that are gone, and completes those that remain."""

    _shrunk = frozenset(name.rpartition(".")[0] for name in MOVED if name.count(".") > 1)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (current := current_name(name)) != name:
            is_module = _is_module(current)
            return ModuleSpec(name, _Forwarder(), is_package=True) if is_module else None  # type: ignore[arg-type]
        if name not in self._shrunk:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None:
            spec.loader.create_module = partial(_with_moved_names, _moved_away)  # type: ignore[union-attr, method-assign, assignment]
        return spec


class _Forwarder:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _with_moved_names(_forwarded, spec)

    def exec_module(self, module: ModuleType) -> None:
        return


def _with_moved_names(look_up: Callable[[str, str], Any], spec: ModuleSpec) -> ModuleType:
    module = ModuleType(spec.name)
    vars(module)["__getattr__"] = partial(look_up, spec.name)
    return module


def _moved_away(module: str, name: str) -> Any:
    if f"{module}.{name}" not in MOVED:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(MOVED[f"{module}.{name}"])


def _forwarded(module: str, name: str) -> Any:
    if f"{module}.{name}" in MOVED or not name.startswith("__"):
        home, _, own = current_name(f"{module}.{name}").rpartition(".")
        if hasattr(found := import_module(home), own):
            return getattr(found, own)
        if _is_module(f"{home}.{own}"):
            return import_module(f"{home}.{own}")
    if name == "__all__":
        current = vars(import_module(current_name(module)))
        own_names = current.get("__all__") or [key for key in current if not key.startswith("_")]
        split = (old.rpartition(".") for old in MOVED)
        return [*own_names, *(own for start, _, own in split if start == module)]
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _is_module(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError:
        return False
