"""Finds the source files and libraries that a module's behaviour can depend on.

Imports are read from the source, so those inside functions count without being run.
"""

import hashlib
import os
import re
import struct
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from pipelines.cache.libraries import installed_version, is_installed
from stages.core.imports import modules_named_in

_INCLUDE = re.compile(r'#include\s+"(.+)"')
_OWN_ROOT = str(Path(__file__).resolve().parents[2])
_SOURCE_SUFFIXES = (".py", ".cu", ".cuh")

_first_seen: dict[str, tuple[object, str]] = {}


@dataclass
class Code:
    files: dict[str, str] = field(default_factory=dict)
    """Digests, by path from the folder that holds the top-level package."""
    libraries: dict[str, str] = field(default_factory=dict)


class _Source(NamedTuple):
    root: str
    name: str


class CodeReader:
    """`packages` count file by file even where they are installed; others by their version."""

    def __init__(self, packages: Iterable[str]) -> None:
        self._packages = set(packages)
        self._modules: dict[str, list[_Source] | tuple[str, str]] = {}
        self._sources: dict[_Source, tuple[str, set[_Source], dict[str, str]]] = {}
        self._code: dict[frozenset[str], Code] = {}
        self._tops: dict[str, list[tuple[str, str]]] = {}
        """By top-level package, the parent and name of each of its folders."""
        self._folders: dict[str, list[str]] = {}

    def count_by_file(self, packages: set[str]) -> None:
        if not packages <= self._packages:
            self._packages |= packages
            for memory in self._modules, self._sources, self._code:
                memory.clear()

    def has_source(self, module: str) -> bool:
        """False for code typed into a notebook or prompt."""
        return bool(self._resolved([module])[0])

    def code_of(self, modules: Iterable[str]) -> Code:
        if (named := frozenset(modules)) not in self._code:
            self._code[named] = self._reached_from(named)
        return Code(dict(self._code[named].files), dict(self._code[named].libraries))

    def _reached_from(self, modules: Iterable[str]) -> Code:
        found, libraries = self._resolved(modules)
        files: dict[str, str] = {}
        waiting, seen = set(found), set(found)
        while waiting:
            if (source := waiting.pop()) not in self._sources:
                self._sources[source] = self._read(source)
            files[source.name], others, used = self._sources[source]
            if fresh := others - seen:
                waiting |= fresh
                seen |= fresh
            libraries |= used
        return Code(dict(sorted(files.items())), dict(sorted(libraries.items())))

    def _read(self, source: _Source) -> tuple[str, set[_Source], dict[str, str]]:
        path, folder = "/".join(source), source.name[: source.name.rfind("/") + 1]
        with open(path, "rb", buffering=0) as stream:
            content, is_python = stream.read(), source.name.endswith(".py")
        others, libraries = self._resolved(self._imports(content, folder) if is_python else ())
        for header in () if is_python else _INCLUDE.findall(content.decode(errors="replace")):
            names = (os.path.normpath(name) for name in (header, folder + header))
            places = (_Source(root, name) for name in names for root in (source.root, _OWN_ROOT))
            others += [place for place in places if os.path.isfile("/".join(place))]
        # Kernels and their twins are loaded by name, so a folder that has any counts whole.
        beside = self._listing(f"{source.root}/{folder}".removesuffix("/"))
        if is_python and any(name.endswith(".cu") for name in beside):
            others += [_Source(source.root, folder + name) for name in beside]
        return _running_digest(path, source.name, content), set(others), libraries

    def _imports(self, source: bytes, folder: str) -> list[str]:
        imported, quoted = modules_named_in(source, folder.strip("/").replace("/", "."))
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
            parent = module.rpartition(".")[0]
            self._modules[module] = self._inner(module, parent) if parent else self._top(module)
        return self._modules[module]

    def _top(self, top: str) -> list[_Source] | tuple[str, str]:
        places = [] if top in sys.stdlib_module_names else _places(top)
        if places and top not in self._packages and is_installed(top, places[0]):
            return top, installed_version(top, places[0])
        self._tops[top] = [(str(place.parent), place.name) for place in places if not place.suffix]
        files = [_Source(str(place.parent), place.name) for place in places if place.suffix]
        return files + self._in_package(top, [], "__init__.py")

    def _inner(self, module: str, parent: str) -> list[_Source] | tuple[str, str]:
        if isinstance(above := self._find(parent), tuple):
            return above
        top, *folders, last = module.split(".")
        own = self._in_package(top, folders, f"{last}.py")
        return above + own + self._in_package(top, [*folders, last], "__init__.py")

    def _in_package(self, top: str, folders: list[str], file: str) -> list[_Source]:
        """Of a namespace package's folders, the first that has a file is the one imported."""
        for root, name in self._tops.get(top, ()):
            folder = "/".join([name, *folders])
            if file in self._listing(f"{root}/{folder}"):
                return [_Source(root, f"{folder}/{file}")]
        return []

    def _listing(self, folder: str) -> list[str]:
        if folder not in self._folders:
            names = os.listdir(folder) if os.path.isdir(folder) else []
            self._folders[folder] = [
                name for name in names if name.endswith(_SOURCE_SUFFIXES) and name[0] != "."
            ]
        return self._folders[folder]


def _places(top: str) -> list[Path]:
    """The file of a top-level module, or the folders of a package. Imports nothing."""
    if (module := sys.modules.get(top)) is not None:
        folders, file = vars(module).get("__path__"), vars(module).get("__file__")
    elif top.isidentifier() and (spec := find_spec(top)):
        folders, file = spec.submodule_search_locations, spec.origin
    else:
        return []
    return [Path(place) for place in folders or [file] if place and os.path.exists(place)]


def _running_digest(path: str, name: str, content: bytes) -> str:
    """A file edited since this process loaded it gets a digest that is neither version's."""
    current = hashlib.sha256(content).hexdigest()[:16]
    module = sys.modules.get(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    spec = getattr(module, "__spec__", None)
    seen_spec, first = _first_seen.get(path, (None, None))
    if first is None or (seen_spec is not None and spec is not seen_spec):
        first = _outdated_stamp(path, getattr(spec, "cached", None)) or current
    _first_seen[path] = spec, first
    return current if first == current else f"{first}+{current}"


def _outdated_stamp(path: str, bytecode: str | None) -> str | None:
    """Bytecode starts with its source's date and size, which show an edit since the import."""
    if bytecode is None or sys.dont_write_bytecode or not os.access(bytecode, os.R_OK):
        return None
    with open(bytecode, "rb", buffering=0) as stream:
        stamp, status = stream.read(16)[4:], os.stat(path)
    is_dated = stamp.startswith(bytes(4))
    now = struct.pack("<III", 0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size)
    return stamp.hex() if is_dated and stamp != now else None
