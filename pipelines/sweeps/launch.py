"""What Hydra calls, for a command that needs its launchers, sweepers or settings."""

import os
import sys
from contextlib import ExitStack
from typing import Any, ClassVar, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipelines.config import CONF, HYDRA_VERSION, bundled_settings, register_configs
from pipelines.config.arguments import unchecked_help
from pipelines.config.overrides import concealed_override, quoted_override
from pipelines.records.terminal import TerminalProgress, error_text
from pipelines.sweeps.optuna_sweeper import register_sweeper
from pipelines.sweeps.sweep import Sweep
from pipelines.sweeps.tasks import run_alone, run_job, show_leaderboard


def task(composed: DictConfig) -> float | None:
    """Gives a search its score."""
    launch = HydraConfig.get()
    if launch.mode != RunMode.MULTIRUN or composed.get("dry_run"):
        run_alone(composed, _as_written(launch))
        return None
    job = run_job(launch.job.num, composed, _as_written(launch))
    # A search improves the metric whichever way its sweeper is set to go.
    maximises = "maximize" in str(launch.sweeper.get("direction", "maximize"))
    return job.score if job.score is None or maximises == job.higher_is_better else -job.score


def launch_with_hydra(sweep_flags: list[str], words: list[str]) -> None:
    is_sweep = bool(sweep_flags) or "hydra.mode=MULTIRUN" in words
    quoted = (quoted_override(word, bundled_settings(), is_sweep) for word in words)
    # Hydra's parser refuses a flag between overrides.
    sys.argv[1:] = [*sweep_flags, *map(concealed_override, quoted)]
    # Hydra then raises its errors instead of printing them with a traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    register_configs()
    register_sweeper()
    try:
        with SweepStart.closing, unchecked_help():
            _launch()
    finally:
        if SweepStart.sweep:
            show_leaderboard(SweepStart.sweep)


def _launch() -> None:
    try:
        hydra.main(str(CONF), "config", HYDRA_VERSION)(task)()
    except ValueError:
        # A search has no best trial once every job has failed, which the leaderboard says better.
        if SweepStart.sweep is None or not SweepStart.sweep.has_only_failures():
            raise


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
            is_local = config.hydra.launcher._target_.endswith(".BasicLauncher")
            overrides = _as_written(config.hydra)
            SweepStart.sweep = Sweep(settings, overrides, TerminalProgress(), is_local)
            self.closing.enter_context(SweepStart.sweep.running())
        except Exception as error:
            # Hydra would turn any other exception into a warning, and go on.
            sys.exit(error_text(error))
