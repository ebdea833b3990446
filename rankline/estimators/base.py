"""What the three estimators share in training: reading their inputs, and fitting to them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from rankline.callback import EarlyStopping
from rankline.estimators.fitted import FittedModel
from rankline.estimators.fitting import Fit, checked_callbacks
from rankline.estimators.functions import FunctionMetric, function_gradients
from rankline.estimators.inputs import Rows, model_of, rows_seen_by
from rankline.estimators.parameters import metric_functions, settings_from
from stages.analysis.comparison.seen import SeenRows
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.imported import is_dotted
from stages.core.interrupts import keeps_ctrl_c, uninterrupted
from stages.core.types import Dataset, Model, Schema
from stages.ingest import from_arrays
from stages.ingest.columns.missing import with_marker
from stages.ingest.columns.targets import is_on_gpu
from stages.ingest.formats.frames import is_frame, plain_objects
from stages.model import read_model
from stages.model.continuing import initial_from
from stages.model.loaded import check_codes_are_plain
from stages.model.loaded.wording import in_arguments, speaks_of_arguments, warn
from stages.model.loaded.xgboost_only import OTHER_OBJECTIVES
from stages.objective import OBJECTIVES, label_rules
from stages.training import Extras, Training

# All but "c" are XGBoost's names for a number.
_FEATURE_TYPES = {"c", "q", "float", "int", "i"}

F = TypeVar("F", bound=Callable[..., Any])


def replaces_model(method: F) -> F:
    """A call that fails before it has a new model leaves the estimator as it was."""

    @wraps(method)
    def replacing(self: "Estimator", *arguments: Any, **named: Any) -> Any:
        before = dict(vars(self))
        try:
            return method(self, *arguments, **named)
        except BaseException:
            now = vars(self).get("model_")
            if now is None or now is before.get("model_"):
                self.__dict__ = before
            raise

    return speaks_of_arguments(keeps_ctrl_c(cast(F, replacing)))


class Estimator(FittedModel):
    """Fits or loads a model. Holds no device memory between calls."""

    _label_kinds: tuple[str, ...]
    """The kinds of label of the objectives that suit it."""
    _takes_own_objectives = True
    _ranks = False

    @replaces_model
    def load_model(self, path: str | os.PathLike[str]) -> Self:
        """Takes a stored model in place of a fit. The parameters stay as they are.

        Args:
            path: A run, a run's folder, or a model file: Rankline's, XGBoost's or LightGBM's.

        Returns:
            The estimator.

        Raises:
            UserError: If the file cannot be read, or its objective is another estimator's. The
                estimator then keeps the model that it had.
        """
        model = self._marked(read_model(path))
        objective = model.task.objective
        # XGBoost's reg:logistic is imported under the name of its twin for classes.
        is_share = objective == "binary:logistic" and not model.schema.classes
        self._check_objective(
            "reg:logistic" if is_share and "numbers" in self._label_kinds else objective
        )
        seen = rows_seen_by(path)
        with uninterrupted():
            self._forget()
            self._take(model)
            self.seen_rows_ = seen
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    @property
    def _marker(self) -> float | None:
        return None if self.missing is None or np.isnan(self.missing) else float(self.missing)

    def _marked(self, model: Model) -> Model:
        """XGBoost's file does not hold its marker."""
        if model.schema.missing_value is not None:
            return model
        return replace(model, schema=with_marker(model.schema, self._marker))

    def _features(self, X: Any, is_training: bool = False) -> Any:
        """XGBoost reads `missing` anew at each `predict`, where our model keeps its own."""
        fitted_with = self.model_.schema.missing_value if "model_" in vars(self) else self._marker
        if self._marker not in (None, fitted_with):
            self._warn_once(
                f"missing={self.missing} has no effect, as the model was fitted with another. "
                "Put NaN in its place in X, or fit again."
            )
        return super()._features(X, is_training)

    def _fit(
        self,
        sets: Sequence[Rows],
        xgb_model: Any,
        feature_weights: Any,
        verbose: int,
        progress: bool,
        classes: tuple[str, ...] = (),
        **changes: Any,
    ) -> Self:
        """`changes` are parameters that follow from the labels."""
        if feature_weights is not None and self.feature_weights is not None:
            raise UserError("feature_weights is given to both the estimator and fit. Keep one.")
        if feature_weights is not None:
            changes["feature_weights"] = feature_weights
        if self.early_stopping_rounds is not None and len(sets) == 1:
            raise UserError("early_stopping_rounds needs data to watch. Give fit an eval_set.")
        earlier = None if xgb_model is None else self._marked(model_of(xgb_model, "xgb_model"))
        self._check_queries(sets, earlier)
        inherited = rows_seen_by(xgb_model)
        self._forget()
        fit = self._begin(sets, earlier, classes, self.get_params(deep=False) | changes)
        try:
            fit.run(verbose, progress)
            self._keep(fit, inherited)
        except KeyboardInterrupt as interrupt:
            if fit.training.rounds:
                self._keep(fit, inherited)
                interrupt.add_note(
                    f"The estimator keeps the {fit.training.rounds} finished rounds."
                )
                fit.write_log()
            raise
        for warning in fit.training.warnings(self.model_):
            warn(in_arguments(warning))
        return self

    def _check_queries(self, sets: Sequence[Rows], earlier: Model | None) -> None:
        if earlier is not None and earlier.relative:
            raise UserError(
                f"xgb_model has relative features, and a {type(self).__name__} is fitted without "
                "queries. Continue it with the command, or with a Ranker if it ranks."
            )

    def _begin(
        self,
        sets: Sequence[Rows],
        earlier: Model | None,
        classes: tuple[str, ...],
        parameters: dict[str, Any],
    ) -> Fit:
        backend, callbacks = self._backend(), checked_callbacks(self.callbacks)
        functions, own_gradients = metric_functions(self.eval_metric), None
        if callable(self.objective):
            parameters |= self._beside_function(parameters)
            own_gradients = partial(function_gradients, self.objective)
        self._check_objective(parameters["objective"])
        if functions and self.early_stopping_rounds is not None:
            callbacks.append(EarlyStopping(rounds=parameters.pop("early_stopping_rounds")))
        # Constraints may name features, so they wait for the data; all else is checked first.
        unnamed = dict.fromkeys(("monotone_constraints", "interaction_constraints"))
        early = settings_from(parameters | unnamed | {"random_state": None}, ())
        rules = {"rules": label_rules(early.objective)}
        data = self._dataset(sets[0], backend, None, source="X", **rules)
        self._take_rows(data)
        schema, initial = data.schema, None
        if earlier is not None:
            if hasattr(sets[0].X, "tocsr") and earlier.schema.absent != schema.absent:
                raise UserError(
                    f"An entry left out of a sparse row is {earlier.schema.absent} to xgb_model, "
                    f'and {schema.absent} here. Set absent="{earlier.schema.absent}".'
                )
            initial = initial_from(earlier, replace(schema, classes=classes))
            schema = replace(initial.schema, classes=schema.classes)
        watched = [
            self._dataset(rows, backend, schema, source=f"eval_set[{index}]", **rules)
            for index, rows in enumerate(sets[1:])
        ]
        training = Training(
            data,
            settings_from(parameters, schema.names),
            backend,
            watched[-1] if watched else None,
            extras=Extras(initial, watched[:-1], own_gradients, replace(schema, classes=classes)),
        )
        # As in XGBoost, a metric is given margins where the objective is a function too.
        task = None if own_gradients else training.bound.task
        metric_of = partial(FunctionMetric, task=task, by_query=self._ranks, backend=backend)
        return Fit(training, data, callbacks, functions, metric_of)

    def _beside_function(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """As in XGBoost, the model names the estimator's usual objective, and starts from 0.5."""
        name = parameters["objective"]
        name = str(type(self).objective if callable(name) else name)
        for key in OBJECTIVES[name].defaults.keys() - {"num_class", "ndcg_exp_gain"}:
            if parameters.get(key) is not None:
                raise UserError(f"{key} has no effect when objective is a function. Remove it.")
        return {
            "objective": name,
            "base_score": 0.5 if self.base_score is None else self.base_score,
        }

    def _take_rows(self, data: Dataset) -> None:
        """Checks the training rows, and notes what later calls must know of them."""
        schema, weights = data.schema, data.targets.weights
        if weights is not None and not weights.any():
            argument = "row_weight" if self._ranks else "sample_weight"
            raise UserError(f"Every {argument} is zero. Give some row a weight.")
        if schema.categories and not self.enable_categorical:
            name = schema.names[min(schema.categories)]
            raise UserError(f"Column {name!r} holds categories. Set enable_categorical=True.")
        self._take_columns(schema)

    def _keep(self, fit: Fit, inherited: tuple[SeenRows, ...]) -> None:
        """`inherited` are the rows that shaped the model that was continued."""
        with uninterrupted():
            model = fit.model.model
            self.evals_result_, self.seen_rows_ = fit.log, fit.seen_rows(model) + inherited
            if (score := fit.best_score()) is not None:
                self.best_score_ = score
            self.model_ = model

    def _forget(self) -> None:
        for name in "model_", "evals_result_", "best_score_", "seen_rows_", "_longest_query":
            self.__dict__.pop(name, None)

    def _take(self, model: Model) -> None:
        self.model_ = model
        self._take_columns(model.schema)

    def _take_columns(self, schema: Schema) -> None:
        self.n_features_in_ = len(schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if any(name != f"f{index}" for index, name in enumerate(schema.names)):
            self.feature_names_in_ = np.array(schema.names, object)

    def _dataset(
        self, rows: Rows, backend: Backend, schema: Schema | None, **options: Any
    ) -> Dataset:
        X = self._features(rows.X, is_training=schema is None)
        if schema is not None and not is_frame(X):
            check_codes_are_plain(schema)
        if schema is None and self.feature_types is not None:
            if len(self.feature_types) != X.shape[1] or {*self.feature_types} - _FEATURE_TYPES:
                raise UserError(
                    f'feature_types must have "c" or "q" for each of {X.shape[1]} features.'
                )
            options["categorical"] = [f for f, kind in enumerate(self.feature_types) if kind == "c"]
        if schema is None:
            options["missing_value"] = self._marker
        options |= {"backend": backend, "absent": self.absent, "schema": schema}
        data = from_arrays(X, self._labels(rows.y), **rows.facts, **options)
        for warning in data.warnings:
            warn(in_arguments(warning))
        return data

    def _labels(self, y: Any) -> Any:
        if y is None:
            raise UserError("fit requires y to be passed, but the target y is None.")
        shape: Sequence[int] = getattr(y, "shape", [])
        if len(shape) == 2 and shape[1] > 1:
            raise UserError(f"y must be one column, not {shape[1]}. Fit an estimator to each.")
        return y if is_on_gpu(y) else plain_objects(column_or_1d(y, warn=True))

    def _check_objective(self, objective: object) -> None:
        suited = [name for name, known in OBJECTIVES.items() if known.labels in self._label_kinds]
        is_own = self._takes_own_objectives and isinstance(objective, str) and is_dotted(objective)
        if not (is_own or objective in suited):
            nearest = OTHER_OBJECTIVES.get(str(objective), "")
            raise UserError(
                f"A {type(self).__name__}'s objective must be one of {', '.join(suited)}, "
                f"or a function, so it cannot be {objective}. {nearest}".strip()
            )
