"""Runs a graph node by node, and keeps each value only until its last reader has run."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pipelines.content import digest
from pipelines.graph import Graph, Node, RepeatNode, StageNode
from pipelines.loop import Drain
from pipelines.repeat import BoundRepeat
from pipelines.rng import Streams
from pipelines.stage import Device


@dataclass(frozen=True)
class Outcome:
    """What is remembered of a node once its value is gone."""

    status: str
    seconds: float
    digest: str
    round_digests: dict[str, list[str]] = field(default_factory=dict)
    """For a repeat node, the digest of each round's value of each thing it collects."""
    body_seconds: dict[str, float] = field(default_factory=dict)


class Progress:
    """Hears how a run is going. This one tells nobody."""

    def say(self, message: str) -> None: ...

    def node_started(self, name: str, node: Node) -> None: ...

    def drained(self, drain: Drain) -> None: ...

    def node_ended(self) -> None: ...


class Runner:
    def __init__(
        self,
        graph: Graph,
        device: Device,
        streams: Streams,
        progress: Progress | None = None,
        eager: bool = False,
    ) -> None:
        self._graph, self._device, self._streams = graph, device, streams
        self._progress, self._eager = progress or Progress(), eager
        self.outcomes: dict[str, Outcome] = {}
        """The nodes that have given a value so far. A skipped node has none."""

    def run(self) -> Iterator[tuple[str, Any]]:
        """Yields each node's name and value as it finishes."""
        last_reader = {name: name for name in self._graph} | {
            source: name for name, node in self._graph.items() for source in node.reads
        }
        values: dict[str, Any] = {}
        for name, node in self._graph.items():
            self._progress.node_started(name, node)
            try:
                values[name] = self._produce(name, node, values)
            finally:
                self._progress.node_ended()
            yield name, values[name]
            values = {kept: value for kept, value in values.items() if last_reader[kept] != name}

    def _produce(self, name: str, node: Node, inputs: Mapping[str, Any]) -> Any:
        if isinstance(node, RepeatNode):
            value, self.outcomes[name] = self._repeat(node, inputs)
            return value
        value, outcome = self._call(node, inputs)
        if value is not None:
            self.outcomes[name] = outcome
        return value

    def _call(self, node: StageNode, inputs: Mapping[str, Any]) -> tuple[Any, Outcome]:
        began = time.perf_counter()
        value = node.call(inputs, {Device: self._device, Streams: self._streams})
        return value, Outcome("ran", self._seconds_since(began), digest(value, self._device))

    def _repeat(self, node: RepeatNode, inputs: Mapping[str, Any]) -> tuple[Any, Outcome]:
        began = time.perf_counter()
        bound = BoundRepeat(node, inputs, self._device, self._streams, self._eager)
        for drain in bound.drains():
            self._progress.drained(drain)
        seconds = self._seconds_since(began)
        rounds = {name: [digest(item) for item in items] for name, items in drain.collected.items()}
        body = {name: spent for name, spent in bound.loop.seconds.items() if name in node.body}
        return bound.output(drain), Outcome("ran", seconds, digest(rounds), rounds, body)

    def _seconds_since(self, began: float) -> float:
        self._device.synchronize()
        return time.perf_counter() - began
