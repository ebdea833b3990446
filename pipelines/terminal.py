"""What a person at the terminal sees: progress on stderr, and results on stdout."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pipelines.graph import Node, RepeatNode
from pipelines.loop import Drain
from pipelines.runner import Progress

_SECONDS_BETWEEN_LOG_LINES = 10
_LAID_OUT = {"version", "run_id", "run_dir", "device", "device_name", "notes"}


class TerminalProgress(Progress):
    """A bar for each repeat node and, on a terminal, the name of whichever stage is running."""

    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def say(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    def node_started(self, name: str, node: Node) -> None:
        if isinstance(node, RepeatNode):
            interval = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES
            self._bar = tqdm(desc=name, total=node.rounds, unit="round", mininterval=interval)
        elif sys.stderr.isatty():
            self._bar = tqdm(desc=name, bar_format="{desc} ...", leave=False)

    def drained(self, drain: Drain) -> None:
        assert self._bar is not None
        for name, values in drain.collected.items():
            if values and isinstance(values[-1], Mapping) and values[-1]:
                key, latest = next(iter(values[-1].items()))
                self._bar.set_postfix_str(f"{name} {key} {_cell(latest)}", refresh=False)
        self._bar.update(drain.rounds - self._bar.n)

    def node_ended(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def results_text(summary: Mapping[str, Any]) -> str:
    """A table of each split's size and metrics, then the summary's single facts."""
    splits: dict[str, dict[str, Any]] = {}
    for section in ("data", "metrics"):
        for split, cells in summary.get(section, {}).items():
            if isinstance(cells, Mapping):
                splits.setdefault(split, {}).update(cells)
    facts = {
        key.replace("_", " "): _cell(value)
        for key, value in summary.items()
        if key not in _LAID_OUT and isinstance(value, str | int | float)
    }
    facts["device"] = summary["device_name"]
    facts["run"] = summary["run_id"]
    facts["folder"] = summary["run_dir"]
    if tracking := summary.get("tracking"):
        if "ui_command" in tracking:
            facts["open the UI"] = _runnable(tracking["ui_command"])
        facts["run's page"] = tracking["page"]
    width = max(map(len, facts))
    lines = [f"{key:<{width}}  {value}" for key, value in facts.items()]
    blocks = [_table(splits), summary["notes"], lines]
    return "".join("\n" + "\n".join(block) + "\n" for block in blocks if block)


def _runnable(command: str) -> str:
    """`command` through this interpreter, whose environment `make run` does not activate."""
    python = Path(sys.executable)
    if python.is_relative_to(Path.cwd()):
        python = python.relative_to(Path.cwd())
    return f"{shlex.quote(str(python))} -m {command}"


def _table(rows: Mapping[str, Mapping[str, Any]]) -> list[str]:
    if not rows:
        return []
    columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    grid = [["", *columns]]
    grid += [[name, *(_cell(cells.get(c)) for c in columns)] for name, cells in rows.items()]
    first, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in grid]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "-" if value is None else str(value)
