"""Runs the bound stages of a repeat node, round after round."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stages.core.interrupts import raise_if_interrupted
from stages.core.stage import Array, Bound, Clock, Device, Step, Tap
from stages.core.together import giving_way

Collected = dict[str, list[Any]]

_MOST_ROUNDS_PER_DRAIN = 64
# The last drain is decoded while the GPU is idle, so it is a short one.
_LAST_ROUNDS = 12
_MOST_RING_BYTES = 64 << 20
_SECONDS_PER_DRAIN = 0.1


@dataclass(frozen=True)
class Drain:
    """What the loop has reached. The device may already be working on later rounds."""

    rounds: int
    collected: Collected
    state: dict[str, np.ndarray] | None
    """The loop's state after exactly `rounds` rounds, when it was asked for."""


class Loop:
    """Replays the body as one captured step a round, and drains the taps every so many rounds.

    `eager` runs the same steps one by one and times each stage; the results are the same.
    The clock, which keys every random draw, counts from `first_round`. All else counts from 0.
    """

    def __init__(
        self,
        device: Device,
        clock: Clock,
        body: Mapping[str, Bound[Any]],
        taps: Mapping[str, Tap[Any]],
        eager: bool = False,
        first_round: int = 0,
    ) -> None:
        self._first_round = first_round
        self._device, self._clock, self._body, self._taps = device, clock, body, taps
        tapped_bytes = sum(buffer.nbytes for tap in taps.values() for buffer in tap.buffers)
        self._slots = int(
            np.clip(_MOST_RING_BYTES // max(tapped_bytes, 1), 1, _MOST_ROUNDS_PER_DRAIN)
        )
        self._rings = {
            name: [device.recorder(buffer, clock, self._slots) for buffer in tap.buffers]
            for name, tap in taps.items()
        }
        self._closing: list[Step] = [
            *(step for rings in self._rings.values() for ring in rings for step in ring.steps),
            device.tick(clock),
        ]
        self.seconds: dict[str, float] = {}
        """Time in each stage of the body, when run eagerly."""
        self._batch = 1
        self._round: Step = self._timed_round
        if not eager and all(stage.capturable for stage in body.values()):
            steps = [step for stage in body.values() for step in stage.steps]
            self._round = device.capture([*steps, *self._closing])

    def state(self) -> dict[str, Array]:
        return {
            f"{name}.{part}": buffer
            for name, stage in self._body.items()
            for part, buffer in stage.state.items()
        }

    def run(
        self,
        rounds: int,
        until: Callable[[Collected], int | None] | None = None,
        resume: Drain | None = None,
        wants_state: Callable[[int], bool] = lambda rounds: False,
    ) -> Iterator[Drain]:
        """Yields after each drain; the last holds the result.

        `until` gives the number of rounds to keep once the loop should stop. The result is cut
        there, so it does not depend on when drains fall.
        """
        done = resume.rounds if resume else 0
        collected = {name: list(resume.collected[name]) if resume else [] for name in self._taps}
        self._device.assign(self._clock.round, np.array([self._first_round + done], np.int64))
        if resume is not None:
            assert resume.state is not None
            buffers = self.state()
            for name, saved in resume.state.items():
                self._device.assign(buffers[name], saved)
        self._device.synchronize()

        is_gpu, is_long, copies = self._device.name != "cpu", rounds - done > self._slots, None
        drained, state = done, resume.state if resume else None
        while True:
            began = time.perf_counter()
            ahead = min(self._batch, rounds - done)
            if ahead == rounds - done > _LAST_ROUNDS and is_gpu and is_long:
                ahead -= _LAST_ROUNDS
            # A GPU works through the next rounds while the host decodes the last ones.
            overlapped = ahead if is_gpu else 0
            for _ in range(overlapped):
                self._round()
            if copies is not None:
                self._decode(copies, range(drained, done), collected)
                drained = done
            keep = until(collected) if until else None
            if keep is not None:
                yield Drain(keep, {name: values[:keep] for name, values in collected.items()}, None)
                return
            if copies is not None or ahead <= 0:
                yield Drain(done, collected, state)
            if ahead <= 0:
                return
            raise_if_interrupted()
            for _ in range(ahead - overlapped):
                self._round()
            done += ahead
            with giving_way(self._device):
                self._device.synchronize()
                fitting = _SECONDS_PER_DRAIN * ahead / max(time.perf_counter() - began, 1e-9)
            self._batch = int(min(max(fitting, 1), self._slots))
            copies = {
                name: [self._device.to_host(ring.output) for ring in rings]
                for name, rings in self._rings.items()
            }
            state = self._host_state() if wants_state(done) else None

    def _decode(
        self, copies: dict[str, list[np.ndarray]], rounds: range, collected: Collected
    ) -> None:
        slots = [(self._first_round + round) % self._slots for round in rounds]
        for name, tap in self._taps.items():
            collected[name] += [tap.decode(*(ring[at] for ring in copies[name])) for at in slots]

    def _host_state(self) -> dict[str, np.ndarray]:
        return {name: np.array(self._device.to_host(b)) for name, b in self.state().items()}

    def _timed_round(self) -> None:
        for name, stage in self._body.items():
            began = time.perf_counter()
            for step in stage.steps:
                step()
            self._device.synchronize()
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - began
        for step in self._closing:
            step()
