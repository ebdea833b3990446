"""Finds the source files and libraries that a module's behaviour can depend on.

Imports are read from the text, so those inside functions count without being run. Reading too
much, such as the word import in a comment, costs at worst a recomputation.
"""

import hashlib
import os
import re
import struct
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from pipelines.cache.libraries import installed_version, is_installed

_FROM = re.compile(r"from[ \t]+([.\w]+)[ \t]+import[ \t]*(\((?:#.*|[^)#])*+\)|(?:.*\\\n)*.*)")
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*import[ \t]+((?:.*\\\n)*.*)", re.MULTILINE)
_BY_NAME = re.compile(r"""(?:import_module|__import__|find_spec)\(\s*f?["']([\w.]+)""")
_QUOTED = re.compile(r"""["'](\w+\.[\w.]+)""")
_INCLUDE = re.compile(r'#include\s+"(.+)"')
_NAME = re.compile(r"\w[\w.]*")
_SOURCE_SUFFIXES = (".py", ".cu", ".cuh")

_first_seen: dict[Path, tuple[object, str]] = {}


@dataclass
class Code:
    files: dict[str, str] = field(default_factory=dict)
    """Digests, by path from the folder that holds the top-level package."""
    libraries: dict[str, str] = field(default_factory=dict)


class _Source(NamedTuple):
    root: Path
    name: str


class CodeReader:
    """`packages` count file by file even where they are installed; others by their version."""

    def __init__(self, packages: Iterable[str]) -> None:
        self._packages = set(packages)
        self._modules: dict[str, list[_Source] | tuple[str, str]] = {}
        self._sources: dict[_Source, tuple[str, list[_Source], dict[str, str]]] = {}
        self._tops: dict[str, list[Path]] = {}
        self._folders: dict[str, list[str]] = {}

    def has_source(self, module: str) -> bool:
        """False for code typed into a notebook or prompt."""
        return bool(self._resolved([module])[0])

    def code_of(self, modules: Iterable[str]) -> Code:
        waiting, libraries = self._resolved(modules)
        files: dict[str, str] = {}
        while waiting:
            source = waiting.pop()
            if source.name not in files:
                if source not in self._sources:
                    self._sources[source] = self._read(source)
                files[source.name], others, used = self._sources[source]
                waiting += others
                libraries |= used
        return Code(dict(sorted(files.items())), dict(sorted(libraries.items())))

    def _read(self, source: _Source) -> tuple[str, list[_Source], dict[str, str]]:
        path = source.root / source.name
        content = path.read_bytes()
        text = content.decode(errors="replace")
        folder = source.name[: source.name.rfind("/") + 1]
        others, libraries = self._resolved(
            self._imports(text, folder) if path.suffix == ".py" else ()
        )
        for header in _INCLUDE.findall(text):
            names = (os.path.normpath(name) for name in (header, folder + header))
            others += [_Source(source.root, n) for n in names if (source.root / n).is_file()]
        # Kernels and their twins are loaded by name, so a folder that has any counts whole.
        beside = self._listing(str(path.parent))
        if path.suffix == ".py" and any(name.endswith(".cu") for name in beside):
            others += [_Source(source.root, folder + name) for name in beside]
        return _running_digest(path, source.name, content), [*dict.fromkeys(others)], libraries

    def _imports(self, text: str, folder: str) -> list[str]:
        imported, quoted = _modules_named_in(text, folder)
        return [*imported, *(name for name in quoted if name.split(".")[0] in self._packages)]

    def _resolved(self, modules: Iterable[str]) -> tuple[list[_Source], dict[str, str]]:
        sources: list[_Source] = []
        libraries: dict[str, str] = {}
        for module in modules:
            found = self._find(module)
            if isinstance(found, tuple):
                libraries[found[0]] = found[1]
            else:
                sources += found
        return sources, libraries

    def _find(self, module: str) -> list[_Source] | tuple[str, str]:
        """The files that importing `module` runs, or a library's name and version."""
        if module not in self._modules:
            top = module.partition(".")[0]
            if top not in self._tops:
                self._tops[top] = [] if top in sys.stdlib_module_names else _places(top)
            places = self._tops[top]
            if places and top not in self._packages and is_installed(top, places[0]):
                self._modules[module] = top, installed_version(top, places[0])
            else:
                self._modules[module] = [s for place in places for s in self._below(place, module)]
        return self._modules[module]

    def _below(self, place: Path, module: str) -> Iterator[_Source]:
        if place.suffix:
            yield _Source(place.parent, place.name)
            return
        root, parts = place.parent, module.split(".")
        for depth in range(1, len(parts) + 1):
            package = "/".join([place.name, *parts[1:depth]])
            beside = self._listing(f"{root}/{package}")
            for name in ("__init__.py", *(f"{part}.py" for part in parts[depth : depth + 1])):
                if name in beside:
                    yield _Source(root, f"{package}/{name}")

    def _listing(self, folder: str) -> list[str]:
        if folder not in self._folders:
            names = os.listdir(folder) if os.path.isdir(folder) else []
            self._folders[folder] = [
                name for name in names if name.endswith(_SOURCE_SUFFIXES) and name[0] != "."
            ]
        return self._folders[folder]


@cache
def _modules_named_in(text: str, folder: str) -> tuple[set[str], set[str]]:
    """What a file may import, and the dotted names that it holds as text."""
    imported = set(_BY_NAME.findall(text))
    for module, names in _FROM.findall(text):
        if dots := len(module) - len(module.lstrip(".")):
            module = ".".join([*folder.split("/")[:-dots], module[dots:]]).strip(".")
        imported |= {module, *(f"{module}.{name}" for name in _NAME.findall(names))}
    for names in _IMPORT.findall(text):
        imported.update(_NAME.findall(names))
    return imported, set(_QUOTED.findall(text))


def _places(top: str) -> list[Path]:
    """The file of a top-level module, or the folders of a package. Imports nothing."""
    if (module := sys.modules.get(top)) is not None:
        folders, file = vars(module).get("__path__"), vars(module).get("__file__")
    elif top.isidentifier() and (spec := find_spec(top)):
        folders, file = spec.submodule_search_locations, spec.origin
    else:
        return []
    return [Path(place) for place in folders or [file] if place and os.path.exists(place)]


def _running_digest(path: Path, name: str, content: bytes) -> str:
    """A file edited since this process loaded it gets a digest that is neither version's."""
    current = hashlib.sha256(content).hexdigest()[:16]
    module = sys.modules.get(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    spec = getattr(module, "__spec__", None)
    seen_spec, first = _first_seen.get(path, (None, None))
    if first is None or (seen_spec is not None and spec is not seen_spec):
        first = _outdated_stamp(path, getattr(spec, "cached", None)) or current
    _first_seen[path] = spec, first
    return current if first == current else f"{first}+{current}"


def _outdated_stamp(path: Path, bytecode: str | None) -> str | None:
    """Bytecode starts with its source's date and size, which show an edit since the import."""
    if bytecode is None or sys.dont_write_bytecode or not os.access(bytecode, os.R_OK):
        return None
    with open(bytecode, "rb") as stream:
        stamp, status = stream.read(16)[4:], path.stat()
    is_dated = stamp.startswith(bytes(4))
    now = struct.pack("<III", 0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size)
    return stamp.hex() if is_dated and stamp != now else None
