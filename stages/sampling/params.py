"""The sampling settings, under XGBoost's names."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.errors import UserError

_METHODS = ("uniform", "gradient_based", "query")
_FRACTIONS = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")
_LARGEST_WEIGHT = float(np.finfo(np.float32).max)
_UNSET: Any = None

# The config may leave a fraction unset, and `SamplingParams` then makes it 1.
if TYPE_CHECKING:
    Fraction = float
else:
    Fraction = float | None


@dataclass(frozen=True)
class SamplingParams:
    """A setting that needs a fraction is refused without one.

    A fraction that was set to 1 is let through, as a search over it must be able to try that.
    """

    subsample: Fraction = _UNSET
    sampling_method: str = "uniform"
    colsample_bytree: Fraction = _UNSET
    colsample_bylevel: Fraction = _UNSET
    colsample_bynode: Fraction = _UNSET
    feature_weights: tuple[float, ...] | None = None
    features: tuple[str, ...] | None = None
    """The names of those that trees may split on, if not all."""

    def __post_init__(self) -> None:
        unset = {name for name in _FRACTIONS if getattr(self, name) is None}
        vars(self).update(dict.fromkeys(unset, 1.0))
        if self.features == ():
            raise UserError("sampling.features is empty. Name some features, or set it to null.")
        for name in _FRACTIONS:
            if not 0 < getattr(self, name) <= 1:
                raise UserError(
                    f"sampling.{name} must be above 0 and at most 1, not {getattr(self, name)}."
                )
        if self.sampling_method not in _METHODS:
            raise UserError(
                f"sampling.sampling_method must be one of {', '.join(_METHODS)}, "
                f"not {self.sampling_method!r}."
            )
        for feature, weight in enumerate(
            () if self.feature_weights is None else self.feature_weights
        ):
            if not 0 <= weight <= _LARGEST_WEIGHT:
                raise UserError(
                    f"sampling.feature_weights[{feature}] must be from 0 to "
                    f"{_LARGEST_WEIGHT:.1e}, not {weight}."
                )
        for fractions, complaint in self.idle_settings().items():
            if unset.issuperset(fractions):
                raise UserError(complaint)

    def idle_settings(self) -> dict[tuple[str, ...], str]:
        """By the fractions that it needs, a message on each setting that has nothing to act on."""
        idle: dict[tuple[str, ...], str] = {}
        if self.sampling_method != "uniform" and self.subsample == 1:
            idle[_FRACTIONS[:1]] = (
                f"sampling.sampling_method={self.sampling_method} has no effect while every row is "
                "kept. Set sampling.subsample below 1, or remove it."
            )
        columns = min(self.colsample_bytree, self.colsample_bylevel, self.colsample_bynode)
        if self.feature_weights is not None and columns == 1:
            idle[_FRACTIONS[1:]] = (
                "sampling.feature_weights has no effect while every feature is kept. Set "
                "sampling.colsample_bytree, sampling.colsample_bylevel or "
                "sampling.colsample_bynode below 1, or remove it."
            )
        return idle
