"""Float32 arithmetic for gradients; see float32.cuh."""

import numpy as np

from stages.core.backend.common_cpu import bits_float
from stages.core.backend.jit import helper

ZERO, ONE = np.float32(0), np.float32(1)


@helper
def flushed(x: np.float32) -> np.float32:
    return ZERO if abs(x) < np.float32(1e-30) else x


@helper
def bounded(score: np.float32) -> np.float32:
    limit = np.float32(1e30)
    return limit if score > limit else flushed(score) if score > -limit else -limit


@helper
def decay(x: np.float32) -> np.float32:
    x = -abs(x) if abs(x) < np.float32(60) else np.float32(-60)
    whole = np.int32(x * np.float32(1.44269504) - np.float32(0.5))
    steps = np.float32(whole)
    r = x - steps * np.float32(0.693359375) + steps * np.float32(2.12194440e-4)
    series = np.float32(1 / 5040)
    series = series * r + np.float32(1 / 720)
    series = series * r + np.float32(1 / 120)
    series = series * r + np.float32(1 / 24)
    series = series * r + np.float32(1 / 6)
    series = series * r + np.float32(0.5)
    series = series * r + ONE
    series = series * r + ONE
    return series * bits_float(np.int32((whole + 127) << 23))
