"""The estimator for numeric labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from stages.estimators.base import Estimator, given_sets


@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(RegressorMixin, Estimator):
    """Gradient-boosted trees for squared, absolute or quantile error."""

    quantile_alpha: float | Sequence[float] | None = None
    _objectives = ("reg:",)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        verbose: int = False,
    ) -> Self:
        """Early stopping watches the last of `eval_set`."""
        weights = sample_weight, sample_weight_eval_set
        margins = base_margin, base_margin_eval_set
        return self._fit(given_sets(X, y, eval_set, weights=weights, base_margin=margins), verbose)

    def predict(
        self, X: Any, *, output_margin: bool = False, base_margin: Any = None
    ) -> np.ndarray:
        """(rows,), or (rows, quantiles) for several."""
        return self._predict(X, output_margin, base_margin)
