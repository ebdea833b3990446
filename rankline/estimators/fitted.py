"""What a fitted estimator offers, which is mostly what a loaded model does."""

import inspect
import os
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from rankline.callback import EvalsLog
from rankline.estimators.parameters import Parameters
from stages.core.backend import Backend, open_backend
from stages.core.errors import UserError
from stages.core.interrupts import keeps_ctrl_c
from stages.core.types import Model, Scores
from stages.ingest.columns.targets import is_on_gpu
from stages.ingest.formats.frames import as_frame, is_frame, plain_objects, rows_by_name
from stages.model import apply_link, model_digest, save_model
from stages.model.explain import feature_importance
from stages.model.loaded.model import IterationRange, LoadedModel, opened
from stages.model.loaded.queries import with_queries
from stages.model.loaded.wording import speaks_of_arguments, warn
from stages.model.loaded.xgboost_only import XGBOOST_ONLY, XGBoostOnlyError, no_attribute

if TYPE_CHECKING:
    import pandas
    import shap

_ARRAY_RULES: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}
_DEVICES = {None: "auto", "gpu": "cuda", "cuda:0": "cuda"}
# Kept apart from the estimators, which scikit-learn expects `predict` to leave unchanged.
_LOADED: WeakKeyDictionary[Any, tuple[tuple[str, int | None], LoadedModel]] = WeakKeyDictionary()
_WARNED: WeakKeyDictionary[LoadedModel, set[str]] = WeakKeyDictionary()


class FittedModel(Parameters, BaseEstimator):
    """Each method raises scikit-learn's `NotFittedError` until there is a model."""

    model_: Model
    evals_result_: EvalsLog
    best_score_: float

    def __new__(cls, *_: Any, **parameters: Any) -> Self:
        cls._refuse_xgboost_only(parameters)
        return super().__new__(cls)

    def set_params(self, **params: Any) -> Self:
        """Changes parameters for the next `fit`. The fitted model stays.

        Args:
            **params: Any of the constructor's.

        Returns:
            The estimator.

        Raises:
            ValueError: If a name is unknown. For one of XGBoost's, it names the nearest thing.
        """
        self._refuse_xgboost_only(params)
        super().set_params(**params)
        return self

    @property
    def model_digest(self) -> str:
        """The SHA-256 of the intercept and the trees in use. Equal digests give equal scores."""
        return model_digest(self._model)

    @property
    def needs_queries(self) -> bool:
        """Whether it has relative features, so that a row's score depends on its query's others."""
        return bool(self._model.relative)

    @property
    def best_iteration(self) -> int:
        """The last round that predictions use, from 0."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """The watched metric at `best_iteration`. Only a fit with early stopping has it."""
        check_is_fitted(self)
        if not hasattr(self, "best_score_"):
            raise AttributeError("best_score is only there after a fit with early stopping.")
        return self.best_score_

    @property
    def intercept_(self) -> np.ndarray:
        """float32 (outputs,): the prediction before any tree, or several outputs' margins."""
        task = self._model.task
        if task.outputs > 1:
            return task.intercept.copy()
        return apply_link(Scores(task.intercept[None].copy()), task, open_backend("cpu", 1))[0]

    @property
    @speaks_of_arguments
    def feature_importances_(self) -> np.ndarray:
        """(features,): each feature's share of `importance_type`."""
        values = feature_importance(self._model).of(self.importance_type or "gain")
        return values / (values.sum() or 1)

    def evals_result(self) -> EvalsLog:
        """The learning curves of the last fit, without the rounds of a model that it continued.

        Returns:
            By set, from `validation_0` on, and then by metric: a list with a value for each round.
        """
        check_is_fitted(self, "evals_result_")
        return self.evals_result_

    def get_booster(self) -> LoadedModel:
        """The model without the estimator.

        Returns:
            A `LoadedModel`, as `load` gives it, which needs no scikit-learn.
        """
        model, place = self._model, self._place()
        known_place, loaded = _LOADED.get(self, (None, None))
        if loaded is None or loaded.model is not model or known_place != place:
            loaded = opened(model, *place)
            _LOADED[self] = place, loaded
        return loaded

    @speaks_of_arguments
    @keeps_ctrl_c
    def predict(
        self,
        X: Any,
        *,
        qid: Any = None,
        group: Any = None,
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
        validate_features: bool = True,
    ) -> np.ndarray:
        """Scores the rows. A ranker's scores can be compared only within a query.

        Args:
            X: The rows. A frame's columns are matched by name, and an array's are taken in order.
            qid: (rows,): each row's query id, in any order. By default, a frame's own column of
                them. Ignored unless the model `needs_queries`, and then each query must be whole.
            group: (queries,): in place of `qid`, each query's size in turn. One list is `[len(X)]`.
            output_margin: Whether to give margins, as they are before the objective's link.
            base_margin: (rows,), or (rows, outputs): margins in place of the intercept.
            iteration_range: The first round to use, from 0, and the one after the last. By
                default, all up to the best.
            validate_features: No effect, since features are always checked.

        Returns:
            float32 (rows,) in input order, or (rows, quantiles) for several.

        Raises:
            ValueError: If the estimator is not fitted, or `X` does not have the model's features,
                or the model needs queries and gets none.
        """
        return self.get_booster().predict(
            **self._rows(X, qid, group),
            output_margin=output_margin,
            base_margin=base_margin,
            iteration_range=iteration_range,
        )

    @speaks_of_arguments
    @keeps_ctrl_c
    def apply(
        self, X: Any, iteration_range: IterationRange = None, *, qid: Any = None, group: Any = None
    ) -> np.ndarray:
        """The leaf that each row reaches in each tree.

        Args:
            X, iteration_range, qid, group: As in `predict`.

        Returns:
            int32 (rows, trees): the leaf's `Node` in `trees_to_dataframe`.

        Raises:
            ValueError: If the estimator is not fitted, or `X` does not have the model's features.
        """
        return self.get_booster().apply(
            **self._rows(X, qid, group), iteration_range=iteration_range
        )

    @speaks_of_arguments
    @keeps_ctrl_c
    def contributions(
        self,
        X: Any,
        *,
        qid: Any = None,
        group: Any = None,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> np.ndarray:
        """Exact SHAP values: each feature's part in each row's margin.

        Args:
            X, qid, group, base_margin, iteration_range: As in `predict`.

        Returns:
            (rows, features + 1), or (rows, outputs, features + 1) for several outputs. The last is
            the bias, and with it they add up to the margin.

        Raises:
            ValueError: If the estimator is not fitted, or `X` does not have the model's features.
        """
        return self.get_booster().contributions(
            **self._rows(X, qid, group), base_margin=base_margin, iteration_range=iteration_range
        )

    @keeps_ctrl_c
    def shap_explanation(self, X: Any, *, qid: Any = None, group: Any = None) -> "shap.Explanation":
        """`contributions` as the plots of the `shap` package take them.

        Args:
            X, qid, group: As in `predict`.

        Returns:
            A `shap.Explanation`, with values of (rows, features) or (rows, features, outputs).

        Raises:
            ImportError: If `shap` is not installed.
        """
        return self.get_booster().shap_explanation(**self._rows(X, qid, group))

    def trees_to_dataframe(self) -> "pandas.DataFrame":
        """The trees as a table.

        Returns:
            A pandas frame with XGBoost's columns, and a row for each node. `Category` has texts.
        """
        return self.get_booster().trees_to_dataframe()

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Writes Rankline's model file, which `load` and `load_model` read.

        Args:
            path: The file, which is replaced only once the whole model is written.

        Raises:
            UserError: If it cannot be written.
        """
        save_model(self._model, path)

    @keeps_ctrl_c
    def export(self, path: str | os.PathLike[str], format: str = "xgboost", **options: Any) -> None:
        """Writes the model for another system, as `pipeline=export` does. Notes come as a warning.

        Args:
            path: Where to write it.
            format: An `export.format`, such as `xgboost`, `onnx`, `solr` or `elasticsearch`.
            **options: The other `export` keys.

        Raises:
            UserError: If an option is unknown, or the format cannot hold this model.
        """
        self.get_booster().export(path, format, **options)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name):
                # A property or descriptor failed, and its own error says why.
                return object.__getattribute__(self, name)
            raise no_attribute(self, name)

    @classmethod
    def _refuse_xgboost_only(cls, parameters: dict[str, Any]) -> None:
        for name in parameters.keys() & XGBOOST_ONLY.keys() - Parameters.__annotations__.keys():
            if name not in inspect.signature(cls.__init__).parameters:
                raise XGBoostOnlyError(
                    f"A {cls.__name__} has no parameter {name}. {XGBOOST_ONLY[name]}"
                )

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.model_

    def _place(self) -> tuple[str, int | None]:
        """The device and the threads."""
        threads = None if self.n_jobs in (0, -1) else self.n_jobs
        if threads is not None and threads < 1:
            raise UserError(f"n_jobs must be at least 1, or -1 for every core, not {threads}.")
        if str(self.device).startswith("cuda:") and self.device not in _DEVICES:
            raise UserError('To choose a GPU, set CUDA_VISIBLE_DEVICES, and give device="cuda".')
        return _DEVICES.get(self.device, self.device), threads

    def _backend(self) -> Backend:
        return open_backend(*self._place())

    def _rows(self, X: Any, qid: Any, group: Any) -> dict[str, Any]:
        """As the loaded model's arguments. The ids come first, since `_features` may drop them."""
        X, qid = with_queries(self._model, X, qid, group)
        return {"X": self._features(X), "qid": qid, "group": group}

    def _features(self, X: Any, is_training: bool = False) -> Any:
        """Frames are matched by name if the features have names, and GPU arrays stay there."""
        X = as_frame(X if is_training else rows_by_name(X, getattr(self, "feature_names_in_", ())))
        if is_frame(X) and (is_training or hasattr(self, "feature_names_in_") or "f0" in X.columns):
            return X
        if is_frame(X) and [*X.columns] != [*range(len(X.columns))]:
            self._warn_once(
                "X has column names, and the model was fitted without any, so its columns are "
                "taken in order."
            )
        if is_on_gpu(X) or type(X).__module__.startswith("cupyx"):
            return X
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        if not (type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and X.size):
            X = plain_objects(np.array(X) if isinstance(X, list | tuple) else X)
            X = check_array(X, estimator=self, input_name="X", **_ARRAY_RULES)
        if not is_training and X.shape[1] != self.n_features_in_:
            validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def _warn_once(self, message: str) -> None:
        is_fitted = self.__sklearn_is_fitted__()
        given = _WARNED.setdefault(self.get_booster(), set()) if is_fitted else set()
        if message not in given:
            given.add(message)
            warn(message)
