"""Which nodes the workers run: a pipeline's `workers` section, checked before any work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from pipelines.cache.code import CodeReader
from pipelines.graph.members import original_of
from pipelines.graph.nodes import Graph, RepeatNode, stages_of
from pipelines.settings import ClusterSettings
from stages.core.errors import UserError
from stages.core.names import checked_keys, import_function, mapping_at
from stages.core.params import Config, build_params, converted
from stages.core.stage import Device

_PLACE = "pipeline.workers"
_FUNCTIONS = ("backend", "count", "obstacle")
_ROLES = ("keep", "merge", "join")

Share = Callable[[Device], Any]
"""Called on a worker, to make its part of a value."""


@dataclass(frozen=True)
class Placement:
    """The driver runs every other node, and sends the workers what they read of those."""

    settings: ClusterSettings
    open_device: Callable[..., Device]
    """Takes a `WorkerGroup`, and the options of the pipeline's back end."""
    count: Callable[[Device], int]
    """From the driver's device, how many local workers to start if the settings do not say."""
    obstacle: Callable[[str, Any], str | None]
    """From a stage's name and params, why workers cannot run it."""
    deal: dict[str, Callable[[Any, int], list[Share]]]
    """By driver's node, what cuts its value into a share for each worker."""
    keep: tuple[str, ...]
    """Only the workers have these, each for its own rows."""
    merge: tuple[str, ...]
    """The workers compute these together, and all get the same value."""
    join: tuple[str, ...]
    """The workers' arrays are joined along their last axis, which runs over rows."""

    @property
    def on_workers(self) -> tuple[str, ...]:
        return self.keep + self.merge + self.join

    def with_members(self, graph: Graph) -> "Placement":
        """A member's copy of a node runs where that node does."""
        keep, merge, join = (
            tuple(name for name in graph if original_of(name) in role)
            for role in (self.keep, self.merge, self.join)
        )
        return replace(self, keep=keep, merge=merge, join=join)

    def needs(self, name: str, graph: Graph) -> set[str]:
        """The driver's values that a worker reads on its way to the node `name`."""
        return {
            needed
            for source in graph[name].reads
            for needed in (self.needs(source, graph) if source in self.keep else [source])
        }

    def code(self, graph: Graph) -> dict[str, str]:
        """The digests of the source files that a worker runs."""
        stages = [stage for name in self.on_workers for stage in stages_of(graph[name]).values()]
        functions = [self.open_device, *self.deal.values(), *(s.function for s in stages)]
        modules = ["pipelines.cluster.actor", *(function.__module__ for function in functions)]
        return CodeReader({name.partition(".")[0] for name in modules}).code_of(modules).files

    def check(self, graph: Graph) -> None:
        for name, node in graph.items():
            if name in self.on_workers:
                for stage in node.body.values() if isinstance(node, RepeatNode) else [node]:
                    if found := self.obstacle(stage.stage, stage.params):
                        raise UserError(f"{found} Change it, or leave out cluster=dask.")
            elif kept := node.reads & set(self.keep):
                raise UserError(
                    f"{node.place} cannot be distributed: it reads {min(kept)}, which only the "
                    "workers have. Remove it, or leave out cluster=dask."
                )


def place_nodes(pipeline: Mapping[str, Any], config: Config) -> Placement | None:
    settings = build_params(ClusterSettings, "cluster", config, "config")
    if pipeline.get("workers") is None:
        for key, default in vars(ClusterSettings()).items():
            if getattr(settings, key) != default:
                raise UserError(f"cluster.{key} has no effect without cluster=dask; add that.")
        return None
    if pipeline.get("copies") is not None:
        raise UserError(
            f"pipeline={pipeline['name']} cannot be distributed. Leave out cluster=dask."
        )
    if find_spec("distributed") is None:
        raise UserError("cluster=dask needs Dask; install Rankline's dask extra.")
    spec = checked_keys(_PLACE, pipeline["workers"], _FUNCTIONS, ["deal", *_ROLES])
    roles = [converted(f"{_PLACE}.{r}", spec.get(r) or [], tuple[str, ...]) for r in _ROLES]
    deal = mapping_at(f"{_PLACE}.deal", spec.get("deal"))
    nodes = mapping_at("pipeline.nodes", pipeline["nodes"])
    for name in (name for names in (*roles, deal) for name in names if not nodes.get(name)):
        raise UserError(
            f"pipeline={pipeline['name']} cannot be distributed: it has no node {name}, which "
            f"{_PLACE} names. Leave out cluster=dask."
        )
    open_device, count, obstacle = (import_function(f"{_PLACE}.{k}", spec[k]) for k in _FUNCTIONS)
    return Placement(
        settings,
        open_device,
        count,
        obstacle,
        {name: import_function(f"{_PLACE}.deal.{name}", to) for name, to in deal.items()},
        *roles,
    )
