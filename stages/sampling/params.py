"""The sampling settings, under XGBoost's names."""

from dataclasses import dataclass

import numpy as np

from stages.core.errors import UserError

_METHODS = ("uniform", "gradient_based", "query")
_FRACTIONS = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")
_LARGEST_WEIGHT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class SamplingParams:
    subsample: float = 1.0
    sampling_method: str = "uniform"
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float = 1.0
    feature_weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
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
