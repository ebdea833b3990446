"""What a command does with its composed configs: one run, a sweep's job, or a whole grid."""

import sys
import traceback
from collections.abc import Sequence
from functools import partial
from typing import Any

from pipelines import config
from pipelines.job import run_pipeline
from pipelines.records.terminal import TerminalProgress, error_text, leaderboard_text, results_text
from pipelines.sweeps.orphans import end_with_parent
from pipelines.sweeps.sweep import Job, Sweep, SweepJob, check_metric
from stages.core.errors import UserError
from stages.core.together import together

_GATE_FAILED = 3


def run_alone(composed: Any, words: Sequence[str]) -> None:
    progress = TerminalProgress()
    try:
        with config.explained_errors():
            summary = run_pipeline(_resolved(composed, words, progress), progress, words=words)
    except (UserError, OSError) as error:
        sys.exit(error_text(error))
    print(summary["drawing"] + "\n" if "dry_run" in summary else results_text(summary), flush=True)
    if (gate := summary.get("gate")) and not gate["holds"]:
        sys.exit(_GATE_FAILED)


def run_job(number: int, composed: Any, words: Sequence[str]) -> Job:
    """Raises no error, since sweepers stop at the first one they see."""
    end_with_parent()
    progress, worker = TerminalProgress(), SweepJob(number, list(words))
    progress.say(f"Job {number}: {worker.name}")
    heading = f"\nResults of job {number}: {worker.name}\n"

    def finished(summary: dict[str, Any]) -> None:
        progress.show(heading + results_text(summary))

    try:
        with config.explained_errors():
            worker.run(_resolved(composed, words, progress), progress, finished)
    except Exception as error:
        is_expected = isinstance(error, UserError | OSError)
        progress.say(error_text(error) if is_expected else traceback.format_exc())
        worker.failed(str(error) if is_expected else repr(error))
    return worker.job


def run_grid(jobs: list[tuple[list[str], dict[str, Any]]], words: Sequence[str]) -> None:
    """In this process, over the values that earlier jobs left, and at once if there is room."""
    first = jobs[0][1]
    if first["dry_run"]:
        for own, composed in jobs:
            run_alone(composed, own)
        return
    check_metric([composed for _, composed in jobs])
    sweep = Sweep(first, list(words), TerminalProgress(), is_local=True)
    try:
        with sweep.running():
            together([partial(run_job, n, job, own) for n, (own, job) in enumerate(jobs)])
    finally:
        show_leaderboard(sweep)


def show_leaderboard(sweep: Sweep) -> None:
    if sweep.leaderboard.get("jobs"):
        print(leaderboard_text(sweep.leaderboard), flush=True)


def _resolved(composed: Any, words: Sequence[str], progress: TerminalProgress) -> dict[str, Any]:
    resolved = config.resolve(composed)
    for warning in config.unread_warnings(composed, words):
        progress.say(f"Warning: {warning}")
    return resolved
