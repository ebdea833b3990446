"""The estimator for classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from rankline.estimators.base import Estimator, replaces_model
from rankline.estimators.inputs import given_sets
from rankline.estimators.parameters import with_shared_parameters
from stages.core.errors import UserError
from stages.core.types import Model
from stages.ingest.columns.targets import on_host
from stages.ingest.messages import refuse_first
from stages.model.loaded.wording import speaks_of_arguments
from stages.objective import OBJECTIVES


@with_shared_parameters
@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, Estimator):
    """Gradient-boosted trees for two or more classes, in scikit-learn's style.

    Once fitted, `classes_` has the sorted classes.

    Args:
        objective: `binary:logistic`, which becomes `multi:softprob` for more than two classes;
            `multi:softmax`; or a function of `(y_true, margins)` that gives gradients and hessians.
        num_class: Taken from the labels. If it is given, it must agree with them.
    """

    objective: str | Callable[..., Any] = "binary:logistic"
    num_class: int | None = None
    _label_kinds = ("binary", "classes")
    _takes_own_objectives = False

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
            y: (rows,): each row's class, as a number or as text.
            sample_weight: (rows,): each row's weight.
            base_margin: (rows,), or (rows, classes): margins to start from.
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
        labels = on_host(super()._labels(y))
        check_classification_targets(labels)
        self.classes_ = classes = np.unique(labels)
        if len(classes) == 1:
            raise UserError(f"y holds only one class, {classes[0]}. Give rows of at least two.")
        if self.num_class not in (None, len(classes)):
            raise UserError(f"num_class is {self.num_class}, but y has {len(classes)}. Remove it.")
        objective = "binary:logistic" if callable(self.objective) else self.objective
        if objective == "binary:logistic" and len(classes) > 2:
            objective = "multi:softprob"
        sets = given_sets(
            *(X, labels, eval_set),
            weights=(sample_weight, sample_weight_eval_set),
            base_margin=(base_margin, base_margin_eval_set),
        )
        self._check_objective(objective)
        are_numbers = classes.tolist() == list(range(len(classes)))
        return self._fit(
            *(sets, xgb_model, feature_weights, verbose, progress),
            classes=() if are_numbers else tuple(map(str, classes)),
            objective=objective,
            num_class=len(classes) if OBJECTIVES[str(objective)].labels == "classes" else None,
        )

    @speaks_of_arguments
    def predict(
        self,
        X: Any,
        *,
        qid: Any = None,
        group: Any = None,
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        validate_features: bool = True,
    ) -> np.ndarray:
        """Each row's likeliest class.

        Args:
            X: The rows. A frame's columns are matched by name, and an array's are taken in order.
            qid, group: Each row's query id, or each query's size, if the model `needs_queries`.
            output_margin: Whether to give margins in place of classes.
            base_margin: (rows,), or (rows, outputs): margins in place of the intercept.
            iteration_range: The first round to use, from 0, and the one after the last. By
                default, all up to the best.
            validate_features: No effect, since features are always checked.

        Returns:
            (rows,) of `classes_`. Margins are (rows,) for two classes, and else (rows, classes).

        Raises:
            ValueError: If the estimator is not fitted, or `X` does not have the model's features.
        """
        margins = super().predict(
            X,
            qid=qid,
            group=group,
            output_margin=True,
            base_margin=base_margin,
            iteration_range=iteration_range,
        )
        if output_margin:
            return margins
        return self.classes_[margins.argmax(axis=1) if margins.ndim > 1 else (margins > 0) * 1]

    @speaks_of_arguments
    def predict_proba(
        self,
        X: Any,
        *,
        qid: Any = None,
        group: Any = None,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        validate_features: bool = True,
    ) -> np.ndarray:
        """The probability of each class.

        Args:
            X, qid, group, base_margin, iteration_range, validate_features: As in `predict`.

        Returns:
            float32 (rows, classes), in the order of `classes_`.

        Raises:
            ValueError: If the estimator is not fitted, or `X` does not have the model's features.
        """
        values = super().predict(
            X, qid=qid, group=group, base_margin=base_margin, iteration_range=iteration_range
        )
        return values if values.ndim > 1 else np.column_stack([1 - values, values])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`.

        Args:
            X: As in `predict`.
            y, sample_weight: (rows,): each row's class, and its weight.

        Returns:
            The share of the rows that get their own class.
        """
        return float(super().score(X, on_host(super()._labels(y)), sample_weight))

    def _labels(self, y: Any) -> np.ndarray:
        labels = on_host(super()._labels(y))
        refuse_first(
            ~np.isin(labels, self.classes_),
            lambda row: f"eval_set, row {row}",
            lambda row: f"the class {labels[row]} is not in y. Remove the row.",
        )
        return np.searchsorted(self.classes_, labels).astype(np.float32)

    def _take(self, model: Model) -> None:
        """A file holds classes as text, so those that spell numbers become numbers again."""
        super()._take(model)
        texts = np.array(model.schema.classes or range(max(2, model.task.outputs)))
        self.classes_ = texts
        for kind in (np.float64, np.int64):
            try:
                numbers = texts.astype(kind)
            except (ValueError, OverflowError):
                continue
            if (numbers.astype(str) == texts.astype(str)).all():
                self.classes_ = numbers
