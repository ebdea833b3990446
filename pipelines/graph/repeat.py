"""Binds a repeat node's body to its inputs, and drives the loop."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np

from pipelines.graph.nodes import RepeatNode
from stages.core.errors import UserError
from stages.core.loop import Drain, Loop
from stages.core.rng import Streams
from stages.core.stage import Array, Bound, Clock, Device


class Repeat(Protocol):
    """What a runner needs of a repeat node that is ready to run."""

    @property
    def seconds(self) -> dict[str, float]: ...

    def drains(
        self, *, resume: Drain | None, wants_state: Callable[[int], bool]
    ) -> Iterator[Drain]: ...


class BoundRepeat:
    """A repeat node with every buffer allocated."""

    def __init__(
        self,
        node: RepeatNode,
        inputs: Mapping[str, Any],
        device: Device,
        streams: Streams,
        eager: bool = False,
    ) -> None:
        self._node, self._device = node, device
        clock = Clock(device.to_device(np.zeros(1, np.int64)))
        self._services = {Device: device, Streams: streams, Clock: clock}
        # Stages update carried buffers in place, so they get copies of the first values.
        carried = {name: self._copy(c.first.read(inputs)) for name, c in node.carry.items()}
        values = {**inputs, **carried}
        body: dict[str, Bound[Any]] = {}
        for name, stage in node.body.items():
            bound = stage.call(values, self._services)
            values[name] = None if bound is None else bound.output
            if bound is not None:
                body[name] = bound
        for name, carry in node.carry.items():
            body[name] = self._handover(name, carried[name], carry.next.read(values))
        taps = {name: edge.read(values) for name, edge in node.collect.items()}
        taps = {name: tap for name, tap in taps.items() if tap}
        first_round = node.first_round.read(inputs) if node.first_round else None
        self.loop = Loop(device, clock, body, taps, eager, first_round or 0)

    @property
    def seconds(self) -> dict[str, float]:
        return self.loop.seconds

    def drains(self, **resuming: Any) -> Iterator[Drain]:
        """Runs the rounds. `resuming` holds the checkpoint arguments of `Loop.run`."""
        until = partial(self._node.rounds_to_keep, services=self._services)
        return self.loop.run(self._node.rounds, until, **resuming)

    def _handover(self, name: str, carried: Any, following: Any) -> Bound[None]:
        """The copies that end a round, for buffers that the body did not update in place."""
        targets, sources = self._buffers(carried, "value"), self._buffers(following, "value")
        steps = []
        for part, target in targets.items() if following is not None else ():
            source = sources.get(part)
            if source is None or (source.shape, source.dtype) != (target.shape, target.dtype):
                raise UserError(
                    f"{self._node.place}.carry.{name}: first and next must have arrays of the "
                    f"same shape and type, but differ in {part}."
                )
            if source is not target:
                steps.append(self._device.copy(target, source))
        return Bound(None, steps, targets)

    def _buffers(self, value: Any, path: str) -> dict[str, Array]:
        if self._device.is_array(value):
            return {path: value}
        return {
            inner: buffer
            for key, part in _parts(value).items()
            for inner, buffer in self._buffers(part, f"{path}.{key}").items()
        }

    def _copy(self, value: Any) -> Any:
        if self._device.is_array(value):
            return self._device.to_device(np.array(self._device.to_host(value)))
        parts = {key: self._copy(part) for key, part in _parts(value).items()}
        if isinstance(value, tuple | list):
            return type(value)(parts.values())
        if isinstance(value, Mapping):
            return parts
        return dataclasses.replace(value, **parts) if parts else value


def _parts(value: Any) -> Mapping[Any, Any]:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return value if isinstance(value, Mapping) else {}
