"""A repeat node whose rounds run on the workers, as the driver sees it."""

import time
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from pipelines.cluster.message import Message, unwrap
from pipelines.cluster.pool import WorkerPool
from pipelines.cluster.worker import RoundsDone
from pipelines.graph.nodes import RepeatNode
from stages.core.hints import type_hints
from stages.core.loop import Collected, Drain
from stages.core.rng import Streams
from stages.core.stage import Device

_SECONDS_PER_BATCH = 0.5

State = dict[str, np.ndarray]


class SharedRepeat:
    """Hands out rounds in batches, so that every worker stops after the same one.

    Checkpoints hold the state of all rows in order, and so suit any number of workers.
    """

    def __init__(
        self, name: str, node: RepeatNode, pool: WorkerPool, device: Device, streams: Streams
    ) -> None:
        self._node, self._pool, self._device = node, pool, device
        self._services = {Device: device, Streams: streams}
        rows, purposes = zip(*pool.call("bind", name), strict=True)
        self._shares = {
            part: [slice(*ends) for ends in pairwise([0, *accumulate(own[part] for own in rows)])]
            for part in rows[0]
        }
        for purpose in purposes[0]:
            streams.key(purpose)
        self.seconds: dict[str, float] = {}
        self.rounds = self.merged_bytes = 0
        """What each worker has run and merged."""

    def drains(self, resume: Drain | None, wants_state: Callable[[int], bool]) -> Iterator[Drain]:
        done, length = resume.rounds if resume else 0, 1
        collected: Collected = dict(resume.collected) if resume else {}
        saved = resume.state or {} if resume else {}
        while done < self._node.rounds:
            began, rounds = time.perf_counter(), range(done, min(done + length, self._node.rounds))
            wanted = wants_state(rounds.stop)
            ranks = range(len(self._pool.addresses))
            batches: list[RoundsDone] = self._pool.call_each(
                "advance", [(rounds, self._share(saved, rank), wanted) for rank in ranks]
            )
            done, saved, first = rounds.stop, {}, batches[0]
            assert first.collected is not None
            for name, values in self._unwrap(first.collected).items():
                collected[name] = collected.get(name, []) + values
            self.seconds = first.seconds
            self.rounds += len(rounds)
            self.merged_bytes += first.merged_bytes
            if (keep := self._node.rounds_to_keep(collected, self._services)) is not None:
                yield Drain(keep, {name: values[:keep] for name, values in collected.items()}, None)
                return
            length = max(1, int(_SECONDS_PER_BATCH * len(rounds) / (time.perf_counter() - began)))
            yield Drain(done, collected, self._whole(batches) if wanted else None)

    def _unwrap(self, message: Message) -> Collected:
        hints = type_hints(self._node.output)
        return {
            name: unwrap(Message(structure, message.arrays), hints[name], self._device)
            for name, structure in message.structure["dict"]
        }

    def _share(self, state: State, rank: int) -> State:
        return {
            part: array[..., self._shares[part][rank]] if part in self._shares else array
            for part, array in state.items()
        }

    def _whole(self, batches: list[RoundsDone]) -> State:
        states = [batch.state or {} for batch in batches]
        return states[0] | {
            part: np.concatenate([state[part] for state in states], axis=-1)
            for part in self._shares
        }
