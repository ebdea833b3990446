import numpy as np
import pytest

from stages.core import loop as loop_module
from stages.core.loop import Loop
from stages.core.stage import Bound, Clock, Tap


def counting_loop(device, eager=False, first_round=0):
    """Collects each round's number, and a counter that only a checkpoint can restore."""
    clock = Clock(device.to_device(np.zeros(1, np.int64)))
    counter = Clock(device.to_device(np.array([100], np.int64)))
    body = {"count": Bound(None, [device.tick(counter)], {"counter": counter.round})}
    tap = Tap((clock.round, counter.round), lambda round, count: (int(round[0]), int(count[0])))
    return Loop(device, clock, body, {"seen": tap}, eager, first_round)


def expected(rounds):
    return {"seen": [(round, 101 + round) for round in range(rounds)]}


@pytest.fixture(params=[1, 7, 64])
def slots(request, monkeypatch):
    monkeypatch.setattr(loop_module, "_MOST_ROUNDS_PER_DRAIN", request.param)


@pytest.mark.parametrize("eager", [False, True])
def test_every_round_is_collected_once_and_in_order(backend, slots, eager):
    loop = counting_loop(backend, eager)
    *_, last = loop.run(150)
    assert (last.rounds, last.collected) == (150, expected(150))
    assert list(loop.seconds) == (["count"] if eager else [])


def test_stopping_does_not_depend_on_when_drains_fall(backend, slots):
    *_, last = counting_loop(backend).run(150, lambda got: 20 if len(got["seen"]) >= 20 else None)
    assert (last.rounds, last.collected) == (20, expected(20))


def test_the_clock_counts_from_the_first_round_through_a_checkpoint(backend, slots):
    drains = counting_loop(backend, first_round=9).run(150, wants_state=lambda rounds: True)
    checkpoint = next(drain for drain in drains if drain.rounds >= 2)
    *_, last = counting_loop(backend, first_round=9).run(150, resume=checkpoint)
    assert last.rounds == 150
    assert last.collected == {"seen": [(9 + round, 101 + round) for round in range(150)]}


def test_a_loop_resumed_from_a_drain_equals_an_unbroken_one(backend, slots):
    drains = counting_loop(backend).run(150, wants_state=lambda rounds: True)
    checkpoint = next(drain for drain in drains if drain.rounds >= 2)
    assert checkpoint.state["count.counter"].tolist() == [100 + checkpoint.rounds]
    *_, last = counting_loop(backend).run(150, resume=checkpoint)
    assert last.collected == expected(150)
