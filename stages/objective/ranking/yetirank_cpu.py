"""YetiRank's noise, and its pulls on neighbours; see yetirank.cu."""

import numpy as np

from stages.core.backend.common_cpu import bits_float, float_bits, share
from stages.core.backend.jit import helper, kernel
from stages.core.backend.random_cpu import random_bits
from stages.objective.float32_cpu import ONE, ZERO, bounded, decay, flushed

# As in lambdas_cpu.py, a tile holds lines at constant offsets, so that its loop vectorises.
LINE = 256
SCORE, GAIN, WEIGHT, GRADIENT, HESSIAN = range(0, 5 * LINE, LINE)
SPAN = LINE - 1


@helper
def logistic_noise(bits: np.uint64) -> np.float32:
    odd = np.float32(np.int32(np.int32(bits >> np.uint64(40)) | np.int32(1)))
    odds = odd * (ONE / (np.float32(16777216) - odd))
    exponent = np.int32(np.int32(float_bits(odds) - 0x3F3504F3) >> 23)
    mantissa = bits_float(np.int32(float_bits(odds) - (exponent << 23)))
    s = (mantissa - ONE) * (ONE / (mantissa + ONE))
    square = s * s
    series = (square * np.float32(2 / 7) + np.float32(2 / 5)) * square + np.float32(2 / 3)
    return s * (series * square + np.float32(2)) + np.float32(exponent) * np.float32(0.693147181)


@kernel
def add_noise(
    worker: int,
    workers: int,
    noisy: np.ndarray,
    scores: np.ndarray,
    rows: int,
    key: np.uint64,
    round: np.ndarray,
    draw: int,
    first_row: int,
) -> None:
    stream = random_bits(random_bits(key, round[0]), draw)
    begin, end = share(worker, workers, rows)
    target, source = noisy[begin:end], scores[begin:end]
    for place in range(end - begin):
        noise = logistic_noise(random_bits(stream, first_row + begin + place))
        target[place] = bounded(source[place]) + noise


@helper
def pull_along(tile: np.ndarray) -> None:
    """Place p gets the pull between the documents at places p and p + 1."""
    for place in range(SPAN + 1):
        gap = flushed(tile[GAIN + place]) - flushed(tile[GAIN + place + 1])
        weight = flushed(gap * tile[WEIGHT + place])
        lead = bounded(tile[SCORE + place]) - bounded(tile[SCORE + place + 1])
        odds = decay(lead)
        likely = ONE / (ONE + odds)
        unlikely = odds * likely
        wrong = unlikely if (lead > ZERO) == (weight > ZERO) else likely
        tile[GRADIENT + place] = flushed(weight * wrong)
        tile[HESSIAN + place] = flushed(abs(weight) * (likely * unlikely))


@kernel
def pull_neighbours(
    worker: int,
    workers: int,
    pairs: np.ndarray,
    order: np.ndarray,
    chunks: np.ndarray,
    chunk_count: int,
    scores: np.ndarray,
    gains: np.ndarray,
    rank_weights: np.ndarray,
    depth: int,
) -> None:
    """Lays the queries' rankings end to end in tiles, with a weight of 0 between two queries."""
    tile, rows = np.zeros(5 * LINE, np.float32), np.zeros(LINE, np.uint32)
    filled, gradient, hessian = 0, ZERO, ZERO
    begin, end = share(worker, workers, chunk_count)
    for index in range(begin, end):
        chunk = chunks[index]
        if chunk["offset"]:
            continue
        last = min(chunk["size"] - 1, depth)
        ranked = order[chunk["start"] :]
        for rank in range(last + 1):
            row, at = np.uint32(ranked[rank]), np.uint8(filled)
            rows[at], tile[SCORE + at], tile[GAIN + at] = row, scores[row], gains[row]
            tile[WEIGHT + at] = rank_weights[rank] if rank < last else ZERO
            filled += 1
            if filled == LINE:
                # The last document waits for its neighbour, at the head of the next tile.
                gradient, hessian = add_tile(pairs, tile, rows, SPAN, gradient, hessian)
                for line in (SCORE, GAIN, WEIGHT):
                    tile[line] = tile[line + SPAN]
                rows[0], filled = rows[SPAN], 1
    add_tile(pairs, tile, rows, filled, gradient, hessian)


@helper
def add_tile(
    pairs: np.ndarray,
    tile: np.ndarray,
    rows: np.ndarray,
    count: int,
    gradient: np.float32,
    hessian: np.float32,
) -> tuple[np.float32, np.float32]:
    """Takes the pull from the document ahead of the tile, and gives that of its own last."""
    pull_along(tile)
    for place in range(count):
        pairs[rows[place], 0] += gradient - tile[GRADIENT + place]
        pairs[rows[place], 1] += hessian + tile[HESSIAN + place]
        gradient, hessian = tile[GRADIENT + place], tile[HESSIAN + place]
    return gradient, hessian
