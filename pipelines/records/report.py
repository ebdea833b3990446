"""What a pipeline's `report` takes from its nodes: summary entries, files, curves and notes."""

import inspect
import math
import re
import shutil
from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np

from pipelines.graph.nodes import Edge, Graph, Types
from pipelines.graph.wiring import check_edge
from pipelines.records.status import Record, is_full_disk
from stages.core.errors import UserError
from stages.core.names import checked_keys, import_function, mapping_at
from stages.core.stage import Device
from stages.core.store import save_value, staged

_LENGTH = re.compile(r"len\((.+)\)")
_FILE_NAME = re.compile(r"\w[\w.-]*")
_RESERVED_FILES = ("config.json", "history.json", "manifest.json", "summary.json")
_RESERVED_ENTRIES = (
    "cluster",
    "dry_run",
    "run_id",
    "run_dir",
    "device",
    "device_name",
    "notes",
    "promoted",
    "promotion",
    "stages",
    "tracking",
)


@dataclass(frozen=True)
class _Entry:
    edge: Edge
    is_length: bool

    def __str__(self) -> str:
        return f"len({self.edge})" if self.is_length else str(self.edge)


@dataclass(frozen=True)
class _File:
    edge: Edge
    writer: Callable[[Any, Path], None] | None


@dataclass
class Findings:
    """What a report has gathered so far in one run."""

    entries: dict[tuple[str, ...], Any] = field(default_factory=dict)
    curves: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    present: set[str] = field(default_factory=set)
    written: dict[str, Any] = field(default_factory=dict)
    """By file name, what a writer was given, so that no page need read it back."""


class Report:
    """Checked against the graph when it is built, and handed each value before that is freed."""

    def __init__(self, spec: object, graph: Graph, place: str = "pipeline.report") -> None:
        spec = checked_keys(place, spec, optional=["summary", "files", "pages", "curves", "notes"])
        types = {name: node.output for name, node in graph.items()}
        self._entries = _entries(f"{place}.summary", spec.get("summary"), types)
        for key, *_ in self._entries:
            if key in _RESERVED_ENTRIES:
                raise UserError(f"{place}.summary.{key} is the engine's own entry; rename it.")
        self._files = {
            name: _file(f"{place}.files.{name}", name, file, types)
            for name, file in mapping_at(f"{place}.files", spec.get("files")).items()
        }
        self._pages = {
            _file_name(f"{place}.pages.{name}", name): import_function(f"{place}.pages.{name}", to)
            for name, to in mapping_at(f"{place}.pages", spec.get("pages")).items()
            if to is not None
        }
        self._curves = {
            name: _edge(f"{place}.curves.{name}", text, types, Sequence[Mapping[str, float]])
            for name, text in mapping_at(f"{place}.curves", spec.get("curves")).items()
        }
        self._notes: list[tuple[str, set[str]]] = []
        for name, note in mapping_at(f"{place}.notes", spec.get("notes")).items():
            at = f"{place}.notes.{name}"
            checked_keys(at, note, ["say", "unless"])
            nodes = {_edge(f"{at}.unless", text, types, Any).node for text in note["unless"]}
            self._notes.append((note["say"], nodes))

    def excerpts(self, node: str, value: Any) -> dict[str, Any]:
        """The summary's entries from this node, as JSON."""
        parts = {
            e: e.edge.read({node: value}) for e in self._entries.values() if e.edge.node == node
        }
        return {
            str(entry): len(part) if entry.is_length and part is not None else plain(part)
            for entry, part in parts.items()
        }

    def take(
        self, node: str, value: Callable[[], Any], excerpts: dict[str, Any], found: Findings
    ) -> None:
        """For a node that gave a value, which is asked for only if `excerpts` are not enough."""
        found.present.add(node)
        for path, entry in self._entries.items():
            if entry.edge.node == node:
                if str(entry) not in excerpts:
                    excerpts = self.excerpts(node, value())
                found.entries[path] = excerpts[str(entry)]
        for name, edge in self._curves.items():
            if edge.node == node and (rounds := edge.read({node: value()})):
                found.curves[name] = {key: [float(r[key]) for r in rounds] for key in rounds[0]}

    def curves_of(self, node: str) -> dict[str, str]:
        """By curve, which of a repeat node's collected lists it is."""
        edges = self._curves.items()
        return {name: e.fields[0] for name, e in edges if e.node == node and len(e.fields) == 1}

    def write_files(
        self, node: str, value: Callable[[], Any], device: Device, record: Record, found: Findings
    ) -> None:
        """A writer works beside the stages that follow, since it has no use for the device."""
        for name, file in self._files.items():
            if file.edge.node != node or (part := file.edge.read({node: value()})) is None:
                continue
            if file.writer is None:
                record.write(partial(_save, part, name, device))
            else:
                found.written[name] = part
                record.later(record.write, partial(_write, file.writer, part, name))

    def prepare_pages(self) -> None:
        """Calls each writer's `prepare`, if it has one. A fault shows when the page is written."""
        for writer in self._pages.values():
            with suppress(Exception):
                getattr(writer, "prepare", lambda: None)()

    def write_pages(
        self, folder: Path, found: Findings, say: Callable[[str], None], ending: str = ""
    ) -> None:
        """Writes those whose names have this ending."""
        for name, writer in self._pages.items():
            if not name.endswith(ending):
                continue
            if "written" in inspect.signature(writer).parameters:
                writer = partial(writer, written=found.written)
            # They are written again if the folder moves.
            shutil.rmtree(folder / name, ignore_errors=True)
            write_page(name, writer, folder, say)

    def summary(self, found: Findings) -> dict[str, Any]:
        """The entries as declared, less those of nodes that gave nothing."""
        summary: dict[str, Any] = {}
        for path, entry in self._entries.items():
            if entry.edge.node in found.present:
                level = summary
                for key in path[:-1]:
                    level = level.setdefault(key, {})
                level[path[-1]] = found.entries.get(path)
        summary["notes"] = [text for text, unless in self._notes if not unless & found.present]
        return summary


def write_page(
    name: str, writer: Callable[[Path, Path], None], folder: Path, say: Callable[[str], None]
) -> None:
    """A page is made from the finished folder, so one that fails costs no result.

    A full disk is raised, for `Record.write` to make room.
    """
    try:
        with staged(folder / name) as draft:
            writer(folder, draft)
    except Exception as error:
        if is_full_disk(error):
            raise
        say(f"Warning: cannot write {name}: {type(error).__name__}: {error}")


def plain(value: Any) -> Any:
    """`value` as strict JSON, which has no NaN or infinity: those become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "__dataclass_fields__"):
        return plain(vars(value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, int | float | str) else str(value)


def _save(value: Any, name: str, device: Device, folder: Path) -> None:
    save_value(value, folder / name, device)


def _write(writer: Callable[[Any, Path], None], value: Any, name: str, folder: Path) -> None:
    with staged(folder / name) as draft:
        writer(value, draft)


def _edge(place: str, text: object, types: Types, wanted: Any) -> Edge:
    edge = Edge.parse(place, text)
    check_edge(place, edge, types, wanted)
    return edge


def _entries(place: str, spec: object, types: Types) -> dict[tuple[str, ...], _Entry]:
    entries: dict[tuple[str, ...], _Entry] = {}
    for key, text in mapping_at(place, spec).items():
        at = f"{place}.{key}"
        if isinstance(text, Mapping | None):
            entries |= {(key, *path): entry for path, entry in _entries(at, text, types).items()}
        elif length := _LENGTH.fullmatch(str(text)):
            entries[key,] = _Entry(_edge(at, length[1], types, Sized), True)
        else:
            entries[key,] = _Entry(_edge(at, text, types, Any), False)
    return entries


def _file_name(place: str, name: str) -> str:
    if not _FILE_NAME.fullmatch(str(name)) or name in _RESERVED_FILES:
        raise UserError(f"{place}: use a plain file name other than {', '.join(_RESERVED_FILES)}.")
    return name


def _file(place: str, name: str, spec: object, types: Types) -> _File:
    _file_name(place, name)
    spec = checked_keys(place, spec, ["value"], ["writer"])
    writer = import_function(f"{place}.writer", spec["writer"]) if spec.get("writer") else None
    wanted = next(iter(get_type_hints(writer).values()), Any) if writer else Any
    return _File(_edge(f"{place}.value", spec["value"], types, wanted), writer)
