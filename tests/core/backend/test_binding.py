import gc
from typing import Any, NamedTuple

import numpy as np
import pytest

from stages.core.backend import Grid, open_backend
from stages.core.errors import UserError
from stages.core.stage import Clock
from stages.core.types import NODE

CLEAR = "stages.core.backend.buffers.clear_words"


def test_arguments_are_checked_against_the_declaration(backend):
    words = backend.zeros(8, np.uint32)
    for arguments, message in [
        ((words,), "takes 2 arguments, not 1"),
        ((backend.zeros(8, np.int32), 8), "words must be uint32"),
        ((words[::2], 4), "words must be a contiguous device array"),
        (([0, 0], 2), "words must be a contiguous device array"),
    ]:
        with pytest.raises(TypeError, match=message):
            backend.bind(CLEAR, Grid(), *arguments)


class Affine(NamedTuple):
    offset: int
    factors: Any
    size: int


def test_a_struct_is_passed_by_value_and_keeps_its_arrays(backend):
    kernel, values = "tests.core.backend.probe.apply_affine", backend.to_device(np.ones(4))
    step = backend.bind(kernel, Grid(), Affine(-1, backend.to_device(np.arange(4.0)), 3), values)
    gc.collect()
    backend.to_device(np.full(4, 9.0))
    step()
    backend.run(kernel, Grid(), None, values)
    assert backend.to_host(values).tolist() == [-1, 0, 1, 1]
    with pytest.raises(TypeError, match="line must have the fields"):
        backend.bind(kernel, Grid(), (-1, values, 3), values)
    with pytest.raises(TypeError, match="factors must be float64"):
        backend.bind(kernel, Grid(), Affine(-1, backend.zeros(4, np.float32), 3), values)


def test_a_scalar_too_large_for_its_type_is_refused(backend):
    with pytest.raises(OverflowError):
        backend.bind(CLEAR, Grid(), backend.zeros(8, np.uint32), 2**63)


def test_an_unknown_kernel_is_named(backend):
    with pytest.raises(LookupError, match="no kernel absent"):
        backend.bind("stages.core.backend.buffers.absent", Grid())


def test_more_shared_memory_than_a_block_has_is_refused(cuda):
    grid = Grid(shared_bytes=cuda.shared_bytes_per_block + 1)
    with pytest.raises(ValueError, match="shared memory"):
        cuda.bind(CLEAR, grid, cuda.zeros(8, np.uint32), 8)


def test_a_step_does_nothing_until_it_is_called(backend):
    source = backend.to_device(np.arange(1, 5001, dtype=np.int64))
    target = backend.zeros(5000, np.int64)
    steps = backend.capture([backend.copy(target, source), backend.clear(source)])
    assert not backend.to_host(target).any()
    steps()
    np.testing.assert_array_equal(backend.to_host(target), np.arange(1, 5001))
    assert not backend.to_host(source).any()


def test_a_recorder_keeps_the_latest_rounds_of_records(backend):
    clock, nodes = Clock(backend.zeros(1, np.int64)), backend.zeros((2, 3), NODE)
    ring = backend.recorder(nodes, clock, slots=3)
    one_round = backend.capture([*ring.steps, backend.tick(clock)])
    for round in range(5):
        backend.assign(nodes, np.full((2, 3), round).astype(NODE))
        one_round()
    assert backend.to_host(ring.output)["left"][:, 1, 2].tolist() == [3, 4, 2]


@pytest.mark.parametrize(
    ("device", "threads", "key"), [("gpu", 1, "device"), ("cpu", 0, "threads")]
)
def test_a_bad_setting_is_named(device, threads, key):
    with pytest.raises(UserError, match=f"^{key} must be"):
        open_backend(device, threads)
