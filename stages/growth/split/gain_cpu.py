"""Leaf weights and split gains under the regularisers; see gain.cuh."""

from typing import Any

import numpy as np

from stages.core.backend.jit import helper

UNBOUNDED = 1e300
SMALLEST_GAIN = 1e-6
LARGEST_GAIN = 3e38


@helper
def shrunk(gradient: float, alpha: float) -> float:
    return gradient - alpha if gradient > alpha else gradient + alpha if gradient < -alpha else 0.0


@helper
def clamped(x: float, lower: float, upper: float) -> float:
    return lower if x < lower else upper if x > upper else x


@helper
def weight_of(rules: Any, gradient: float, hessian: float, lower: float, upper: float) -> float:
    if hessian <= 0.0 or hessian < rules.min_child_weight:
        return 0.0
    weight = -shrunk(gradient, rules.reg_alpha) / (hessian + rules.reg_lambda)
    if rules.max_delta_step > 0.0:
        weight = clamped(weight, -rules.max_delta_step, rules.max_delta_step)
    return clamped(weight, lower, upper)


@helper
def score_of(rules: Any, gradient: float, hessian: float, weight: float) -> float:
    return -(
        2.0 * gradient * weight
        + (hessian + rules.reg_lambda) * weight * weight
        + 2.0 * rules.reg_alpha * abs(weight)
    )


@helper
def _rounded(gain: float, lighter: float, min_child_weight: float) -> np.float32:
    allowed = (lighter > 0.0) & (lighter >= min_child_weight) & (gain > SMALLEST_GAIN)
    return np.float32((gain if gain < LARGEST_GAIN else LARGEST_GAIN) if allowed else 0.0)


@helper
def plain_gain(
    terms: tuple[float, float, float, float], g: float, h: float, left_g: float, left_h: float
) -> np.float32:
    """`gain_of` where no weight is clipped. It takes scalars so that loops over it vectorise."""
    reg_alpha, reg_lambda, min_child_weight, score = terms
    right_g, right_h = g - left_g, h - left_h
    left, right = shrunk(left_g, reg_alpha), shrunk(right_g, reg_alpha)
    left_mass, right_mass = left_h + reg_lambda, right_h + reg_lambda
    children = (left * left * right_mass + right * right * left_mass) / (left_mass * right_mass)
    return _rounded(children - score, left_h if left_h < right_h else right_h, min_child_weight)


@helper
def gain_of(
    rules: Any, state: Any, g: float, h: float, left_g: float, left_h: float, direction: int
) -> np.float32:
    if not rules.clips_weights:
        terms = (rules.reg_alpha, rules.reg_lambda, rules.min_child_weight, state.score)
        return plain_gain(terms, g, h, left_g, left_h)
    right_g, right_h = g - left_g, h - left_h
    left = weight_of(rules, left_g, left_h, state.lower, state.upper)
    right = weight_of(rules, right_g, right_h, state.lower, state.upper)
    if direction * (right - left) < 0.0:
        return np.float32(0.0)
    children = score_of(rules, left_g, left_h, left) + score_of(rules, right_g, right_h, right)
    lighter = left_h if left_h < right_h else right_h
    return _rounded(children - state.score, lighter, rules.min_child_weight)
