"""64-bit hashes of host arrays, the same on every machine and under every library version."""

import numpy as np

from stages.core.rng import Streams

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_IDS_AT_ONCE = 1 << 14  # each is padded to the longest among them


def mixed(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's output for each uint64 state. Distinct keys stay distinct."""
    keys = keys ^ keys >> np.uint64(30)
    for factor, shift in (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31):
        keys *= np.uint64(factor)
        keys ^= keys >> np.uint64(shift)
    return keys


def random_keys(numbers: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """A uniform uint64 for each whole number, which follows from it, `seed` and `purpose` alone."""
    states = (numbers.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    return mixed(states + np.uint64(Streams(seed).key(purpose)))


def shuffle_keys(count: int, seed: int, purpose: str) -> np.ndarray:
    """Distinct keys; sorting by them shuffles."""
    return random_keys(np.arange(count), seed, purpose)


def id_hashes(ids: np.ndarray) -> np.ndarray:
    """uint64, by each id's text: 7 and "7" are one id, and that of "" is 0."""
    sums = np.zeros(len(ids), np.uint64)
    for start in range(0, len(ids), _IDS_AT_ONCE):
        part = slice(start, start + _IDS_AT_ONCE)
        text = ids[part] if ids.dtype.kind in "TU" else ids[part].astype(str)
        width = int(np.strings.str_len(text).max(initial=1))
        letters = text.astype(f"U{width}").view(np.uint32).reshape(-1, width)
        sums[part] = letters @ shuffle_keys(width, 0, "letters")  # padding is 0, and adds nothing
    return mixed(sums)
