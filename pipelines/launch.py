"""What Hydra calls: the task of a run or of a sweep's job, and the start of a sweep."""

import sys
import traceback
from contextlib import ExitStack
from typing import Any, ClassVar, cast

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipelines import config
from pipelines.errors import UserError
from pipelines.job import run_pipeline
from pipelines.sweep import Sweep, SweepJob
from pipelines.terminal import TerminalProgress, error_text, results_text


def task(composed: DictConfig) -> float | None:
    launch = HydraConfig.get()
    if launch.mode == RunMode.MULTIRUN and not composed.get("dry_run"):
        return _sweep_job(composed, launch)
    progress = TerminalProgress()
    try:
        with config.explained_errors():
            summary = run_pipeline(_resolved(composed, launch, progress), progress)
    except (UserError, OSError) as error:
        sys.exit(error_text(error))
    print(summary["drawing"] + "\n" if "dry_run" in summary else results_text(summary), flush=True)
    return None


def _sweep_job(composed: DictConfig, launch: Any) -> float | None:
    """Gives a search its score. Raises no error, since sweepers stop at the first one they see."""
    progress, worker = TerminalProgress(), SweepJob(launch.job.num, _as_written(launch))
    progress.say(f"Job {launch.job.num}: {worker.name}")
    try:
        with config.explained_errors():
            summary = worker.run(_resolved(composed, launch, progress), progress)
    except Exception as error:
        is_expected = isinstance(error, UserError | OSError)
        progress.say(error_text(error) if is_expected else traceback.format_exc())
        worker.failed(str(error) if is_expected else repr(error))
        return None
    print(results_text(summary), flush=True)
    job = worker.job
    # A search improves the metric whichever way its sweeper is set to go.
    maximises = "maximize" in str(launch.sweeper.get("direction", "maximize"))
    return job.score if job.score is None or maximises == job.higher_is_better else -job.score


def _resolved(composed: DictConfig, launch: Any, progress: TerminalProgress) -> dict[str, Any]:
    resolved = config.resolve(composed)
    for warning in config.unread_warnings(composed, _as_written(launch)):
        progress.say(f"Warning: {warning}")
    return resolved


def _as_written(launch: Any) -> list[str]:
    return cast(list[str], OmegaConf.to_container(launch.overrides.task, resolve=False))


class SweepStart(Callback):
    """Opens the parent run. The command closes it, as Hydra's last callback misses a failure."""

    closing: ClassVar[ExitStack] = ExitStack()
    sweep: ClassVar[Sweep | None] = None

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if config.get("dry_run"):
            return
        try:
            tracking = cast(dict[str, Any], OmegaConf.to_container(config.tracking, resolve=True))
            settings = {"home": str(config.home), "tracking": tracking}
            SweepStart.sweep = Sweep(settings, _as_written(config.hydra), TerminalProgress())
            self.closing.enter_context(SweepStart.sweep.running())
        except Exception as error:
            # Hydra would turn any other exception into a warning, and go on.
            sys.exit(error_text(error))
