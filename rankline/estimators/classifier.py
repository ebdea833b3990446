"""The estimator for classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from rankline.estimators.base import Estimator, replaces_model
from rankline.estimators.inputs import given_sets
from stages.core.errors import UserError
from stages.core.types import Model
from stages.ingest.targets import on_host, refuse_first
from stages.model.loaded.wording import speaks_of_arguments
from stages.objective import OBJECTIVES


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, Estimator):
    """Gradient-boosted trees for any labels. More than two classes take `multi:softprob`."""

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
        """Early stopping watches the last of `eval_set`."""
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
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        validate_features: bool = True,
    ) -> np.ndarray:
        """Each row's likeliest class."""
        margins = super().predict(
            X, output_margin=True, base_margin=base_margin, iteration_range=iteration_range
        )
        if output_margin:
            return margins
        return self.classes_[margins.argmax(axis=1) if margins.ndim > 1 else (margins > 0) * 1]

    @speaks_of_arguments
    def predict_proba(
        self,
        X: Any,
        *,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        validate_features: bool = True,
    ) -> np.ndarray:
        """(rows, classes), in the order of `classes_`."""
        values = super().predict(X, base_margin=base_margin, iteration_range=iteration_range)
        return values if values.ndim > 1 else np.column_stack([1 - values, values])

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
