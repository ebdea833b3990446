"""Computes a graph's nodes on demand, and keeps each until its settings or inputs change."""

from collections.abc import Mapping
from operator import is_
from typing import Any

from pipelines.graph.nodes import Graph, RepeatNode
from pipelines.graph.repeat import BoundRepeat
from stages.core.rng import Streams
from stages.core.stage import Device


class Values:
    """Unlike the runner it takes no digests and writes nothing: a trial pays only for rounds."""

    def __init__(self, device: Device, given: Mapping[str, Any]) -> None:
        self._device, self._given = device, dict(given)
        self._kept: dict[str, tuple[Any, list[Any], Any]] = {}
        self._graph: Graph | None = None
        self._current: set[str] = set()
        """The kept values that are known to be those of `_graph`."""

    def settle(self, name: str, graph: Graph, seed: int) -> None:
        """Gives the node this graph's value, whatever later graphs say."""
        self._given[name] = self.get(name, graph, seed)

    def get(self, name: str, graph: Graph, seed: int) -> Any:
        if name in self._given:
            return self._given[name]
        if graph is not self._graph:
            self._graph, self._current = graph, set()
        if name not in self._current:
            self._renew(name, graph, seed)
            self._current.add(name)
        return self._kept[name][-1]

    def _renew(self, name: str, graph: Graph, seed: int) -> None:
        node, inputs = graph[name], self._inputs(name, graph, seed)
        recipe, read = (
            (node if isinstance(node, RepeatNode) else node.params, seed),
            inputs.values(),
        )
        if name in self._kept:
            earlier, earlier_read, value = self._kept[name]
            if earlier == recipe and all(map(is_, earlier_read, read)):
                return
            # First, so that the old value and the new are never held together.
            del self._kept[name], value
        if isinstance(node, RepeatNode):
            bound = BoundRepeat(node, inputs, self._device, Streams(seed))
            *_, last = bound.drains()
            value = node.value(last.collected)
        else:
            value = node.call(inputs, {Device: self._device, Streams: Streams(seed)})
        self._kept[name] = recipe, list(read), value

    def fork(self, name: str, graph: Graph, seed: int) -> "Values":
        """A copy that has the inputs of `name`, and keeps them while other forks go their way."""
        self._inputs(name, graph, seed)
        forked = Values(self._device, self._given)
        forked._kept = dict(self._kept)
        return forked

    def bind(self, node: RepeatNode, name: str, graph: Graph, seed: int) -> BoundRepeat:
        """`node` stands in for the graph's repeat node `name`."""
        return BoundRepeat(node, self._inputs(name, graph, seed), self._device, Streams(seed))

    def _inputs(self, name: str, graph: Graph, seed: int) -> dict[str, Any]:
        return {source: self.get(source, graph, seed) for source in sorted(graph[name].reads)}
