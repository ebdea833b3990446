"""`hydra/sweeper=optuna`, in place of Hydra's plugin. Optuna is imported only once it is chosen."""

from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class OptunaSweeper(Sweeper):
    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.config, self.hydra_context = config, hydra_context
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> None:
        from pipelines.sweeps.optuna_search import SearchSettings, search

        search(self, SearchSettings(**self._settings), arguments)


def register_sweeper() -> None:
    """Hydra takes a sweeper only under a name in its plugins' namespace."""
    Plugins.instance().class_name_to_class["hydra_plugins.rankline.OptunaSweeper"] = OptunaSweeper
