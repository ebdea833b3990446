"""Replays sampling steps, and judges what they drew."""

import numpy as np

from stages.core.stage import Clock


def new_clock(backend):
    return Clock(backend.zeros(1, np.int64))


def replay(backend, clock, steps, buffers, rounds):
    """For each buffer, its host copies after each round, stacked."""
    one_round = backend.capture([*steps, backend.tick(clock)])
    copies = []
    for _ in range(rounds):
        one_round()
        copies.append([backend.to_host(buffer).copy() for buffer in buffers])
    return [np.stack(own) for own in zip(*copies, strict=True)]


def assert_frequencies(draws, chances):
    """The mean over the first axis is within 4.5 standard errors of `chances`."""
    chances = np.asarray(chances, np.float64)
    allowed = 4.5 * np.sqrt(chances * (1 - chances) / len(draws))
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - chances), allowed + 1e-9)
