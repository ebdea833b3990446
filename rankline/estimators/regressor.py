"""The estimator for numeric labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import RegressorMixin

from rankline.estimators.base import Estimator, replaces_model
from rankline.estimators.inputs import given_sets
from rankline.estimators.parameters import with_shared_parameters


@with_shared_parameters
@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(RegressorMixin, Estimator):
    """Gradient-boosted trees for a number, a count or a quantile, in scikit-learn's style.

    Its `score` is R².

    Args:
        objective: `reg:squarederror`, `reg:absoluteerror`, `reg:pseudohubererror`,
            `reg:quantileerror`, `reg:logistic`, `reg:tweedie` or `count:poisson`; your own
            objective's dotted path; or a function of `(y_true, margins)` that gives gradients and
            hessians.
        quantile_alpha: The quantile, from 0 to 1, or a list of them. `reg:quantileerror` needs it.
        huber_slope: The error at which the Pseudo-Huber loss turns from squared to linear. Default:
            1.
        tweedie_variance_power: From 1, which is Poisson, to under 2, which is gamma. Default: 1.5.
    """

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
        """Trains on the rows, from the start or on top of `xgb_model`.

        Args:
            X: (rows, features): a NumPy or CuPy array, a SciPy sparse matrix, a pandas or Polars
                frame, or an Arrow table. A frame's text columns are categories.
            y: (rows,): each row's label.
            sample_weight: (rows,): each row's weight.
            base_margin: (rows,), or (rows, quantiles): margins to start from.
            eval_set: `(X, y)` pairs to measure after each round. Early stopping watches the last.
            sample_weight_eval_set, base_margin_eval_set: Lists, with an item for each of those.
            xgb_model: A model to continue from its best round: an estimator, a loaded model, a
                run, a model's path, or XGBoost's estimator or booster.
            feature_weights: (features,): as the parameter, for this fit.
            verbose: Prints the metrics every so many rounds.
            progress: Whether to show a progress bar.

        Returns:
            The estimator.

        Raises:
            UserError: If the data or a parameter is refused. The estimator keeps its earlier model.
            KeyboardInterrupt: On Ctrl-C. The estimator has the rounds that had finished, or its
                earlier model if none had.
        """
        weights = sample_weight, sample_weight_eval_set
        margins = base_margin, base_margin_eval_set
        sets = given_sets(X, y, eval_set, weights=weights, base_margin=margins)
        return self._fit(sets, xgb_model, feature_weights, verbose, progress)
