"""A worker's side of one run: its device, its parts of the data, and its loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipelines.cluster.message import Message, unwrap, wrap
from pipelines.graph.nodes import RepeatNode, StageNode
from pipelines.graph.repeat import BoundRepeat
from pipelines.runner.placement import Share
from pipelines.runner.plan import plan_run
from stages.core.loop import Drain
from stages.core.params import Config
from stages.core.rng import Streams
from stages.core.stage import Device
from stages.core.workers import WorkerGroup


@dataclass(frozen=True)
class RoundsDone:
    """What one worker made of some rounds."""

    collected: Message | None
    """From the first worker only, since all collect the same."""
    state: dict[str, np.ndarray] | None
    seconds: dict[str, float]
    merged_bytes: int


class WorkerRun:
    """The driver calls each method on every worker at once."""

    def __init__(self, group: WorkerGroup, config: Config) -> None:
        self._group, self._config = group, config

    def begin(self) -> tuple[str, str]:
        """Gives the names of the device and of the way it merges."""
        self._plan = plan = plan_run(self._config)
        assert plan.placement is not None
        self._placement, self._graph = plan.placement, plan.graph
        self._device = plan.placement.open_device(self._group, **plan.backend_options)
        self._streams = Streams(plan.settings.seed)
        self._values: dict[str, Any] = {}
        return getattr(self._device, "description", self._device.name), self._group.merging

    def code(self) -> dict[str, str]:
        return self._placement.code(self._graph)

    def take(self, name: str, message: Message) -> None:
        self._values[name] = unwrap(message, self._graph[name].output, self._device)

    def take_share(self, name: str, share: Share) -> None:
        self._values[name] = share(self._device)

    def compute(self, name: str) -> tuple[Message, list[str]]:
        return wrap(self._call(name), self._device), self._streams.purposes

    def bind(self, name: str) -> tuple[dict[str, int], list[str]]:
        """Gives the rows of each buffer of the loop's state that runs over rows."""
        node = self._graph[name]
        assert isinstance(node, RepeatNode)
        inputs = self._inputs(name)
        bound = BoundRepeat(node, inputs, self._device, self._streams, self._plan.settings.eager)
        self._loop, self._collects = bound.loop, node.collect
        state = self._loop.state()
        carried = {id(state[part]) for part in state if part.partition(".")[0] in node.carry}
        rows = {part: buffer.shape[-1] for part, buffer in state.items() if id(buffer) in carried}
        return rows, self._streams.purposes

    def advance(self, rounds: range, state: dict[str, np.ndarray], wants_state: bool) -> RoundsDone:
        """`state` is empty where the loop goes on from its own."""
        before = self._group.merged_bytes
        resume = Drain(rounds.start, {name: [] for name in self._collects}, state)
        *_, last = self._loop.run(
            rounds.stop, None, resume, lambda done: wants_state and done == rounds.stop
        )
        return RoundsDone(
            None if self._group.rank else wrap(last.collected, self._device),
            last.state,
            self._loop.seconds,
            self._group.merged_bytes - before,
        )

    def _inputs(self, name: str) -> dict[str, Any]:
        # In one order everywhere, since a stage may merge with the other workers.
        for source in sorted(self._graph[name].reads):
            if source not in self._values:
                self._values[source] = self._call(source)
        return self._values

    def _call(self, name: str) -> Any:
        node = self._graph[name]
        assert isinstance(node, StageNode)
        return node.call(self._inputs(name), {Device: self._device, Streams: self._streams})
