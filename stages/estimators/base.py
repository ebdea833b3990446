"""What the three estimators share: reading their inputs, training, and using the model."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pipelines.errors import UserError
from stages.backend import Backend, open_backend
from stages.estimators.history import metrics_by_round
from stages.estimators.parameters import Parameters, settings_from
from stages.explain import feature_importance
from stages.imported import is_dotted
from stages.ingest import from_arrays, label_rules
from stages.ingest.array_features import is_frame
from stages.ingest.markers import with_marker
from stages.ingest.targets import is_on_gpu
from stages.model import model_digest, read_model, save_model
from stages.model.loaded import LoadedModel, check_codes_are_plain
from stages.training import train
from stages.types import Dataset, Model, Schema

_ARRAY_RULES: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}
# All but "c" are XGBoost's names for a number.
_FEATURE_TYPES = {"c", "q", "float", "int", "i"}


@dataclass(frozen=True)
class Rows:
    """One data set as it was given, and what else `from_arrays` is to know of it."""

    X: Any
    y: Any
    facts: Mapping[str, Any]


def given_sets(X: Any, y: Any, eval_set: Any, **facts: tuple[Any, Any]) -> list[Rows]:
    """The training rows, then each evaluation set. A fact is a value for the one, and a list for
    the others.
    """
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise UserError("eval_set must be a list of (X, y) pairs.")
    lists = {}
    for name, (first, others) in facts.items():
        if others is not None and len(others) != len(pairs):
            raise UserError(
                f"eval_set has {len(pairs)} sets, and their {name} has {len(others)} items. "
                "Give a list with one item for each set."
            )
        lists[name] = [first, *([None] * len(pairs) if others is None else others)]
    return [
        Rows(pair[0], pair[1], {name: values[index] for name, values in lists.items()})
        for index, pair in enumerate([(X, y), *pairs])
    ]


class Estimator(Parameters, BaseEstimator):
    """Holds no device memory between calls."""

    model_: Model
    evals_result_: dict[str, dict[str, list[float]]]
    _objectives: tuple[str, ...]
    """How the names of the objectives that suit it begin."""
    _takes_own_objectives = True

    @property
    def model_digest(self) -> str:
        return model_digest(self._model)

    @property
    def best_iteration(self) -> int:
        """The last round that predictions use, from 0."""
        model = self._model
        last = len(model.forest) // model.task.outputs - 1
        return last if model.best_round is None else model.best_round

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of `importance_type`."""
        values = feature_importance(self._model).of(self.importance_type)
        return values / (values.sum() or 1)

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """For `validation_0` and so on, each metric after each round."""
        check_is_fitted(self, "evals_result_")
        return self.evals_result_

    def contributions(self, X: Any, *, base_margin: Any = None) -> np.ndarray:
        """Exact SHAP values, as `LoadedModel.contributions` gives them."""
        return self._loaded().contributions(self._features(X), base_margin=base_margin)

    def save_model(self, path: str | os.PathLike[str]) -> None:
        save_model(self._model, path)

    def load_model(self, path: str | os.PathLike[str]) -> Self:
        """Takes the model of a file or of a run's folder. The parameters stay as they are."""
        model = read_model(path)
        self._check_objective(model.task.objective)
        # XGBoost's file does not hold its marker.
        if model.schema.missing_value is None:
            model = replace(model, schema=with_marker(model.schema, self._marker))
        self.__dict__.pop("evals_result_", None)
        self._take(model)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    @property
    def _marker(self) -> float | None:
        return None if self.missing is None or np.isnan(self.missing) else float(self.missing)

    def _fit(
        self, sets: Sequence[Rows], verbose: int, classes: tuple[str, ...] = (), **changes: Any
    ) -> Self:
        """`changes` are parameters that follow from the labels."""
        self._check_objective(self.objective)
        if self.early_stopping_rounds is not None and len(sets) == 1:
            raise UserError("early_stopping_rounds needs data to watch. Give fit an eval_set.")
        self.__dict__.pop("model_", None)
        backend, parameters = self._backend(), self.get_params() | changes
        # Constraints may name features, so they wait for the data; all else is checked first.
        unnamed = dict.fromkeys(("monotone_constraints", "interaction_constraints"))
        early = settings_from(parameters | unnamed | {"random_state": None}, ())
        rules = {"rules": label_rules(early.objective)}
        data = self._dataset(sets[0], backend, None, source="X", **rules)
        if data.targets.weights is not None and not data.targets.weights.any():
            raise UserError("Every sample_weight is zero. Give some row a weight.")
        if data.schema.categories and not self.enable_categorical:
            name = data.schema.names[min(data.schema.categories)]
            raise UserError(f"Column {name!r} holds categories. Set enable_categorical=True.")
        self._take_columns(data.schema)
        watched = [
            self._dataset(rows, backend, data.schema, source=f"eval_set[{index}]", **rules)
            for index, rows in enumerate(sets[1:])
        ]
        settings = settings_from(parameters, data.schema.names)
        trained = train(data, settings, backend, watched[-1] if watched else None)
        histories = [
            metrics_by_round(trained.model, each, settings.evaluation, backend)
            for each in watched[:-1]
        ] + [trained.history] * bool(watched)
        self.evals_result_ = {
            f"validation_{index}": {name: [means[name] for means in history] for name in history[0]}
            for index, history in enumerate(histories)
        }
        self.model_ = replace(trained.model, schema=replace(trained.model.schema, classes=classes))
        for warning in trained.warnings:
            warnings.warn(warning, stacklevel=3)
        if verbose:
            self._print_history(len(trained.history), int(verbose))
        return self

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
            warnings.warn(warning, stacklevel=4)
        return data

    def _features(self, X: Any, is_training: bool = False) -> Any:
        """Frames are matched by name if the features have names, and GPU arrays stay there."""
        if is_frame(X) and (is_training or hasattr(self, "feature_names_in_") or "f0" in X.columns):
            return X
        if is_frame(X) and all(isinstance(name, str) for name in X.columns):
            warnings.warn(
                "X has column names, and the model was fitted without any, so its columns are "
                "taken in order.",
                stacklevel=4,
            )
        if not (is_on_gpu(X) or type(X).__module__.startswith("cupyx")):
            if isinstance(X, np.ma.MaskedArray):
                X = np.ma.filled(X.astype(np.float64), np.nan)
            X = check_array(X, estimator=self, input_name="X", **_ARRAY_RULES)
            if not is_training and X.shape[1] != self.n_features_in_:
                validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def _labels(self, y: Any) -> Any:
        if y is None:
            raise UserError("fit requires y to be passed, but the target y is None.")
        return y if is_on_gpu(y) else column_or_1d(y, warn=True)

    def _predict(self, X: Any, output_margin: bool, base_margin: Any) -> np.ndarray:
        return self._loaded().predict(
            self._features(X), output_margin=output_margin, base_margin=base_margin
        )

    def _loaded(self) -> LoadedModel:
        return LoadedModel(self._model, self._backend())

    def _backend(self) -> Backend:
        return open_backend(self.device, None if self.n_jobs in (0, -1) else self.n_jobs)

    def _check_objective(self, objective: object) -> None:
        is_own = self._takes_own_objectives and isinstance(objective, str) and is_dotted(objective)
        if not (is_own or str(objective).startswith(self._objectives)):
            raise UserError(
                f"A {type(self).__name__}'s objective must begin with "
                f"{' or '.join(self._objectives)}, so it cannot be {objective}."
            )

    def _print_history(self, rounds: int, period: int) -> None:
        for number in sorted({*range(0, rounds, period), *range(rounds)[-1:]}):
            cells = [
                f"{name}-{metric}:{values[number]:.5f}"
                for name, metrics in self.evals_result_.items()
                for metric, values in metrics.items()
            ]
            print(f"[{number}]", *cells, sep="\t")
