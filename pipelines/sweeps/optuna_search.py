"""A sweep whose jobs Optuna proposes, under the keys of Hydra's own Optuna plugin."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Transformer
from hydra.core.utils import JobStatus
from hydra.plugins.sweeper import Sweeper
from hydra.utils import get_method
from omegaconf import OmegaConf

from pipelines.tuning.driver import Driver, Space, tpe_sampler
from stages.core.errors import UserError
from stages.core.search import Range


@dataclass(frozen=True)
class SearchSettings:
    """`hydra.sweeper`; see conf/hydra/sweeper/optuna.yaml."""

    sampler: Any
    """A sampler, or what makes one from its keyword arguments."""
    direction: Any
    storage: Any
    study_name: str | None
    n_trials: int
    n_jobs: int
    max_failure_rate: float
    search_space: Mapping[str, Any] | None
    params: Mapping[str, Any] | None
    custom_search_space: str | None

    def __post_init__(self) -> None:
        if self.direction not in ("minimize", "maximize", ["minimize"], ["maximize"]):
            raise UserError(
                f"hydra.sweeper.direction must be minimize or maximize, not {self.direction}."
            )
        for key in ("n_trials", "n_jobs"):
            if not isinstance(count := getattr(self, key), int) or count < 1:
                raise UserError(f"hydra.sweeper.{key} must be at least 1, not {count}.")


def motpe_sampler(n_ehvi_candidates: int, **settings: Any) -> Any:
    return tpe_sampler(n_ei_candidates=n_ehvi_candidates, **settings)


def search(sweeper: Sweeper, settings: SearchSettings, arguments: list[str]) -> None:
    assert sweeper.config is not None
    assert sweeper.launcher is not None
    space, fixed = _read_space(settings, arguments)
    driver = Driver(
        space,
        settings.sampler,
        study_name=settings.study_name,
        storage=settings.storage,
        direction="maximize" if "maximize" in settings.direction else "minimize",
    )
    trials = int(min(settings.n_trials, driver.most_trials))
    for first in range(0, trials, settings.n_jobs):
        batch = [driver.ask() for _ in range(min(settings.n_jobs, trials - first))]
        for trial in batch if settings.custom_search_space else ():
            get_method(str(settings.custom_search_space))(sweeper.config, trial)
        jobs = [[f"{key}={value}" for key, value in (t.params | fixed).items()] for t in batch]
        sweeper.validate_batch_is_legal(jobs)
        results = sweeper.launcher.launch(jobs, initial_job_idx=first)
        crashed = [result for result in results if result.status != JobStatus.COMPLETED]
        for trial, result in zip(batch, results, strict=True):
            score = result.return_value if result.status == JobStatus.COMPLETED else None
            driver.tell(trial, score)
        if len(crashed) > settings.max_failure_rate * len(results):
            _ = crashed[0].return_value  # raises what the job raised
    if best := driver.best():
        found = {"name": "optuna", "best_params": best.params, "best_value": best.value}
        OmegaConf.save(found, Path(sweeper.config.hydra.sweep.dir, "optimization_results.yaml"))


def _read_space(settings: SearchSettings, arguments: list[str]) -> tuple[Space, dict[str, str]]:
    """What is searched and what is fixed. The command line overrules the config."""
    space = {key: _declared(**entry) for key, entry in (settings.search_space or {}).items()}
    fixed: dict[str, str] = {}
    words = [f"{key}={value}" for key, value in (settings.params or {}).items()]
    for override in OverridesParser.create().parse_overrides([*words, *arguments]):
        key = override.get_key_element()
        if override.is_sweep_override():
            space[key] = _swept(override)
            fixed.pop(key, None)
        else:
            fixed[key] = override.get_value_element_as_str()
            space.pop(key, None)
    return space, fixed


def _swept(override: Override) -> Range | tuple[Any, ...]:
    """Both ends of a range count, as they do in Hydra's plugin."""
    sweep: Any = override.value()
    if override.is_interval_sweep():
        return Range(sweep.start, sweep.end, "log" in sweep.tags)
    if override.is_range_sweep() and not sweep.shuffle:
        return Range(sweep.start, sweep.stop, step=sweep.step)
    return tuple(override.sweep_iterator(Transformer.encode))


def _declared(
    type: str,
    low: Any = None,
    high: Any = None,
    step: Any = None,
    log: bool = False,
    choices: Any = (),
) -> Range | tuple[Any, ...]:
    if type == "categorical":
        return tuple(choices)
    kind = int if type == "int" else float
    return Range(kind(low), kind(high), log, None if log else step)
