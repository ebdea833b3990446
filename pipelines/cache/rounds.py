"""A repeat node's entry, which is also its checkpoint: the rounds so far, and the state after them.

One entry serves every number of rounds. A shorter run takes its first rounds, and a longer one
carries on from its state.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipelines.cache.entry import DamagedError, opened_entry
from pipelines.cache.folder import Cache
from pipelines.cache.keys import Key
from pipelines.cache.pack import Pack, Packed
from pipelines.graph.nodes import RepeatNode
from stages.core.content import json_digest
from stages.core.hints import type_hints
from stages.core.loop import Collected, Drain
from stages.core.stage import Device

# However long a checkpoint takes to write, training runs this many times longer between them.
_WORK_PER_CHECKPOINT = 50


def covers(header: Mapping[str, Any], node: RepeatNode) -> bool:
    """Whether the entry leaves the node no round to run."""
    return header["stopped"] or header["rounds"] >= node.rounds


@dataclass(frozen=True)
class RoundDigests:
    """What tells each collected value of each round apart."""

    packed: dict[str, list[Packed]]

    @property
    def digests(self) -> dict[str, list[str]]:
        return {name: [item.digest for item in items] for name, items in self.packed.items()}

    @property
    def identity(self) -> str:
        return json_digest(
            [[item.structure or item.digest for item in items] for items in self.packed.values()]
        )


@dataclass(frozen=True)
class Checkpoint:
    """A repeat node's entry as it was read, cut to the rounds that the node asks for."""

    drain: Drain
    rounds: RoundDigests
    is_complete: bool
    purposes: list[str]


def read_checkpoint(cache: Cache, key: Key, node: RepeatNode, device: Device) -> Checkpoint:
    with opened_entry(cache.path(key)) as entry:
        header, body, hints = entry.header, entry.body(), type_hints(node.output)
        is_complete, count = covers(header, node), min(header["rounds"], node.rounds)
        packed = {
            name: [Packed(*item) for item in items[:count]]
            for name, items in body["collected"].items()
        }
        collected = {
            name: entry.value([item.structure for item in items], hints[name], device)
            for name, items in packed.items()
        }
        state = None if is_complete else entry.value(body["state"], Any, device)
    return Checkpoint(
        Drain(count, collected, state), RoundDigests(packed), is_complete, header["purposes"]
    )


def find_checkpoint(cache: Cache, key: Key, node: RepeatNode, device: Device) -> Checkpoint | None:
    try:
        return read_checkpoint(cache, key, node, device) if cache.path(key).exists() else None
    except DamagedError as error:
        cache.discard(key, error)
        return None


class RoundHasher:
    """Hashes rounds as they are drained, which is while a GPU works on the next ones."""

    def __init__(self, device: Device, feeds_keys: bool = True) -> None:
        self._device, self._feeds_keys = device, feeds_keys
        self._values = Pack(device)
        self.rounds = RoundDigests({})

    def wants_state(self, rounds: int) -> bool:
        return False

    def add(self, drain: Drain) -> None:
        self._extend(drain.collected)

    def close(self, last: Drain) -> None:
        return

    def _extend(self, collected: Collected) -> None:
        for name, values in collected.items():
            packed = self.rounds.packed.setdefault(name, [])
            packed[len(values) :] = map(self._pack, values[len(packed) :])

    def _pack(self, value: Any) -> Packed:
        if self._feeds_keys:
            return self._values.add(value)
        return Packed(Pack(self._device).add(value).digest, None)


class CheckpointWriter(RoundHasher):
    """Also writes the rounds and the loop's state to the cache, at most once in `seconds`."""

    def __init__(
        self,
        device: Device,
        cache: Cache,
        key: Key,
        last_round: int,
        purposes: list[str],
        seconds: float,
    ) -> None:
        super().__init__(device)
        self._cache, self._key, self._last_round = cache, key, last_round
        self._purposes, self._seconds = purposes, seconds
        self._due = time.monotonic() + seconds

    def wants_state(self, rounds: int) -> bool:
        return rounds == self._last_round or time.monotonic() >= self._due

    def add(self, drain: Drain) -> None:
        super().add(drain)
        if drain.state is not None:
            self._save(drain.rounds, drain.state)

    def close(self, last: Drain) -> None:
        if last.state is None:
            self._save(last.rounds, None)

    def _save(self, rounds: int, state: dict[str, np.ndarray] | None) -> None:
        began, packed, buffers = time.monotonic(), self.rounds.packed, Pack(self._device)
        if all(item.is_storable for items in packed.values() for item in items):
            header = {"rounds": rounds, "stopped": state is None, "purposes": self._purposes}
            body = {
                "collected": {
                    name: [(item.digest, item.structure) for item in items]
                    for name, items in packed.items()
                },
                "state": buffers.add(state).structure,
            }
            self._cache.put(self._key, header, body, self._values.arrays | buffers.arrays)
            if state is not None and rounds < self._last_round:
                self._cache.settle()
        now = time.monotonic()
        pause = max(self._seconds, _WORK_PER_CHECKPOINT * (now - began)) if self._seconds else 0
        self._due = now + pause
