"""The estimator for numeric labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import RegressorMixin

from rankline.estimators.base import Estimator, replaces_model
from rankline.estimators.inputs import given_sets


@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(RegressorMixin, Estimator):
    """Gradient-boosted trees for a number, a count or a quantile."""

    quantile_alpha: float | Sequence[float] | None = None
    huber_slope: float | None = None
    tweedie_variance_power: float | None = None
    _label_kinds = ("numbers",)

    @replaces_model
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
        xgb_model: Any = None,
        feature_weights: Any = None,
        verbose: int = False,
        progress: bool = False,
    ) -> Self:
        """Early stopping watches the last of `eval_set`."""
        weights = sample_weight, sample_weight_eval_set
        margins = base_margin, base_margin_eval_set
        sets = given_sets(X, y, eval_set, weights=weights, base_margin=margins)
        return self._fit(sets, xgb_model, feature_weights, verbose, progress)
