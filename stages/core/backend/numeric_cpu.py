"""Arithmetic that gives the same bits on every device; see numeric.cuh."""

import numpy as np

from stages.core.backend.common_cpu import bits_double, double_bits, float_bits
from stages.core.backend.jit import helper

LN2 = 0.6931471805599453
LN2_HIGH = 0.693147180369123816490
LN2_LOW = 1.90821492927058770002e-10
LOG2_E = 1.4426950408889634


@helper
def power_of_two(exponent: int) -> float:
    return bits_double((exponent + 1023) << 52)


@helper
def binary_exponent(x: float) -> int:
    return (double_bits(x) >> 52) - 1023


@helper
def portable_exp(x: float) -> float:
    x = 700.0 if x > 700.0 else x if x > -700.0 else -700.0
    whole = np.floor(x * LOG2_E + 0.5)
    r = x - whole * LN2_HIGH - whole * LN2_LOW
    series = 1.0 / 3628800
    series = series * r + 1.0 / 362880
    series = series * r + 1.0 / 40320
    series = series * r + 1.0 / 5040
    series = series * r + 1.0 / 720
    series = series * r + 1.0 / 120
    series = series * r + 1.0 / 24
    series = series * r + 1.0 / 6
    series = series * r + 0.5
    series = series * r + 1.0
    series = series * r + 1.0
    return series * power_of_two(int(whole))


@helper
def portable_log(x: float) -> float:
    exponent = binary_exponent(x * 1.4142135623730951)
    mantissa = x * power_of_two(-exponent)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for odd in range(17, 0, -2):
        series = series * (s * s) + 1.0 / odd
    return 2.0 * s * series + exponent * LN2


@helper
def to_float(x: float) -> np.float32:
    return np.float32(0.0) if abs(x) < 1e-30 else np.float32(x)


@helper
def is_missing(x: np.float32) -> bool:
    return (float_bits(x) & 0x7FFFFFFF) > 0x7F800000


@helper
def ordered_key(x: np.float32) -> np.int32:
    bits = float_bits(x)
    return np.int32(-(bits & 0x7FFFFFFF) if bits < 0 else bits)
