"""What every search starts with and ends in: a trainer, and the config that it has chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipelines.cache.folder import Cache
from pipelines.cache.keys import Keys, hash_inputs
from pipelines.records.tracking.tracker import RunStore, tracking_uri
from pipelines.runner.plan import Plan, writable_folder
from pipelines.tuning.experiment import experiment_text
from pipelines.tuning.trainer import Trainer
from stages.core.errors import UserError
from stages.core.params import Config, with_settings
from stages.core.store import write_json

EXPERIMENT_FILE, TRIALS_FILE = "experiment.yaml", "trials.json"


@dataclass(frozen=True)
class Searched:
    config: Config
    """The winner's, with no search."""
    experiment: str
    summary: dict[str, Any]
    trials: dict[str, Any] | None

    @classmethod
    def of(
        cls,
        config: Config,
        winner: Mapping[str, Any],
        summary: dict[str, Any],
        trials: dict[str, Any] | None = None,
    ) -> "Searched":
        """The search's `winner` settings go into the experiment too, and those of `run` do not."""
        pipeline = dict(config["pipeline"])
        spec = pipeline.pop("search")
        settings = {**winner, **spec.get("winner", {})}
        chosen = with_settings(config, settings) | {"pipeline": pipeline}
        own = with_settings(chosen, spec.get("run", {}))
        return cls(own, experiment_text(chosen, settings), summary, trials)

    def write_files(self, folder: Path) -> None:
        if self.trials:
            write_json(folder / TRIALS_FILE, self.trials)
        (folder / EXPERIMENT_FILE).write_text(self.experiment, encoding="utf-8")


def open_trainer(plan: Plan) -> tuple[Trainer, Keys]:
    if plan.placement is not None:
        raise UserError(f"pipeline={plan.name} cannot be distributed. Leave out cluster=dask.")
    home, device = writable_folder("home", plan.settings.home), plan.open_device()
    # Before the data is read, so that any later change of a file shows.
    memory = Cache(home).file_memory if plan.cache.enabled else None
    keys = plan.keys(device, hash_inputs(plan.graph, memory))
    trainer = Trainer(plan.config, device)
    check_files(plan, keys)
    return trainer, keys


def check_files(plan: Plan, keys: Keys) -> None:
    """Unlike the check after each trial, this also sees a file that a folder has gained."""
    for name in plan.graph:
        keys.check_files(name)


def check_store(plan: Plan) -> None:
    """The run is opened only after the search, which is too late to hear of a bad URI."""
    if plan.tracking.enabled:
        home = writable_folder("home", plan.settings.home)
        RunStore(tracking_uri(plan.tracking.uri, home), home).latest_experiment()
