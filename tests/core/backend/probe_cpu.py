"""Applies each shared helper to an array; see probe.cu."""

from stages.core.backend.jit import kernel
from stages.core.backend.numeric_cpu import (
    is_missing,
    ordered_key,
    portable_exp,
    portable_log,
    to_float,
)
from stages.core.backend.random_cpu import random_bits, random_unit


@kernel
def apply_exp(worker, workers, out, x, count):
    for i in range(worker, count, workers):
        out[i] = portable_exp(x[i])


@kernel
def apply_log(worker, workers, out, x, count):
    for i in range(worker, count, workers):
        out[i] = portable_log(x[i])


@kernel
def narrow(worker, workers, out, x, count):
    for i in range(worker, count, workers):
        out[i] = to_float(x[i])


@kernel
def order(worker, workers, keys, missing, x, count):
    for i in range(worker, count, workers):
        keys[i], missing[i] = ordered_key(x[i]), is_missing(x[i])


@kernel
def draw(worker, workers, bits, units, key, first, count):
    for i in range(worker, count, workers):
        bits[i], units[i] = random_bits(key, first + i), random_unit(key, first + i)


@kernel
def apply_affine(worker, workers, line, values):
    if line is not None:
        for i in range(worker, line.size, workers):
            values[i] = values[i] * line.factors[i] + line.offset
