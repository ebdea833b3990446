import numpy as np
import pytest

from stages.core.content import digest, quick_digest


def test_a_large_array_s_digest_covers_every_chunk_and_ignores_a_nan_s_bits():
    array = np.zeros(9_000_000, np.float32)
    array[5] = np.nan
    before = digest(array)
    array[5] = -array[5]
    assert digest(array) == before
    array[-1] = 1
    assert digest(array) != before


@pytest.mark.parametrize("kind", [np.float32, np.int64, np.uint8])
def test_a_large_array_s_checksum_is_one_on_both_devices_and_sees_any_change(cpu, cuda, kind):
    array = (np.arange(1 << 20) % 251).astype(kind)[: (1 << 20) // np.dtype(kind).itemsize]
    swapped, changed = array.copy(), array.copy()
    swapped[[0, -8]] = array[[-8, 0]]
    changed[-1] += 1
    digests = [quick_digest(each, cpu) for each in (array, swapped, changed, array.reshape(2, -1))]
    assert len(set(digests)) == 4
    assert ":" in digests[0]
    assert quick_digest(cuda.to_device(array), cuda) == digests[0]


def test_a_checksum_ignores_a_nan_s_bits(backend):
    array = np.full(1 << 18, np.nan, np.float32)
    assert quick_digest(array, backend) == quick_digest(-array, backend)
