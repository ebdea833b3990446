"""What a person at the terminal sees: progress on stderr, and results on stdout."""

import io
import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pipelines.graph.nodes import Node, RepeatNode
from pipelines.graph.progress import Progress
from pipelines.records.credentials import without_credentials
from stages.core.errors import UserError
from stages.core.loop import Drain

_INTERRUPTED = 130
_SECONDS_BETWEEN_LOG_LINES = 10
_SECONDS_TO_LEAVE_A_FINALIZER = 0.05
_SHOWN_OTHERWISE = {
    *("version", "run_id", "run_dir", "device", "device_name"),
    *("notes", "result", "promotion"),
}


class TerminalProgress(Progress):
    """A bar for each repeat node and, on a terminal, the name of whichever stage is running."""

    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def say(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    def show(self, results: str) -> None:
        _print_any_text()
        tqdm.write(results, file=sys.stdout)
        sys.stdout.flush()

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


@contextmanager
def as_command() -> Iterator[None]:
    """Ends a mistake or an interruption with one line. SIGTERM acts as Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _interrupt_again
    _print_any_text()
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(error_text(error))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)


def _print_any_text() -> None:
    """A character that stdout's encoding lacks is written as its escape, as on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _interrupt_again(dropped: Any) -> None:
    """Python drops what is raised in a finalizer, and numba's compiler runs thousands of them."""
    if not isinstance(dropped.exc_value, KeyboardInterrupt):
        return sys.__unraisablehook__(dropped)
    again = threading.Timer(_SECONDS_TO_LEAVE_A_FINALIZER, os.kill, (os.getpid(), signal.SIGTERM))
    again.daemon = True
    again.start()


def error_text(error: Exception) -> str:
    return f"Error: {without_credentials(str(error))}"


def leaderboard_text(leaderboard: Mapping[str, Any]) -> str:
    """A line a job, best first, with the settings in which the jobs differ."""
    jobs = leaderboard["jobs"]
    shared = set.intersection(*(set(job["overrides"]) for job in jobs))
    rows = {}
    for job in jobs:
        settings = (word.partition("=") for word in job["overrides"] if word not in shared)
        rows[f"job {job['number']}"] = {
            **({job["metric"]: job["score"]} if job["metric"] else {}),
            **{key: value for key, _, value in settings},
            "status": job["status"],
            "run": job["run_id"] and job["run_id"][:8],
        }
    errors = [f"job {job['number']}: {job['error']}" for job in jobs if job["error"]]
    warnings = [f"Warning: {warning}" for warning in leaderboard["warnings"]]
    facts = {"sweep": leaderboard["run_id"], **_places(leaderboard, "sweep's page")}
    if leaderboard["comparison_page"]:
        facts["compare"] = leaderboard["comparison_page"]
    return _paragraphs(["Leaderboard", *_table(rows)], warnings, errors, _labelled(facts))


def results_text(summary: Mapping[str, Any]) -> str:
    """A table of each split's size and metrics, then the summary's single facts."""
    splits: dict[str, dict[str, Any]] = {}
    for section in ("data", "metrics"):
        for split, cells in summary.get(section, {}).items():
            if isinstance(cells, Mapping):
                splits.setdefault(split, {}).update(cells)
    for split, cells in (summary.get("metrics_with_relevant") or {}).items():
        splits[f"{split}, with a relevant row"] = cells
    facts = {
        key.replace("_", " "): _cell(value)
        for key, value in summary.items()
        if key not in _SHOWN_OTHERWISE and isinstance(value, str | int | float)
    }
    facts["device"] = summary["device_name"]
    facts["run"] = summary["run_id"]
    facts |= _places(summary, "run's page")
    result = [summary["result"].strip("\n")] if summary.get("result") else []
    return _paragraphs(result, _table(splits), summary["notes"], _labelled(facts))


def _places(run: Mapping[str, Any], label: str) -> dict[str, str]:
    """Where a run or a sweep can be looked at. `label` names its page in MLflow."""
    places, tracking = {"folder": run["run_dir"]}, run.get("tracking") or {}
    if (report := Path(run["run_dir"], "report.html")).exists():
        places["report"] = report.absolute().as_uri()
    if "ui_command" in tracking:
        places["open the UI"] = _runnable(tracking["ui_command"])
    return places | ({label: tracking["page"]} if "page" in tracking else {})


def _labelled(facts: Mapping[str, str]) -> list[str]:
    width = max(map(len, facts))
    return [f"{key:<{width}}  {value}" for key, value in facts.items()]


def _paragraphs(*blocks: list[str]) -> str:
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
