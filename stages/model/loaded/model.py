"""A model on a device, ready to score arrays and data frames."""

import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.backend import Backend, open_backend
from stages.core.params import build_params
from stages.core.types import Dataset, Model, Scores, Targets
from stages.ingest import from_arrays
from stages.ingest.in_memory import as_frame
from stages.ingest.matrix import upload
from stages.model.digest import model_digest
from stages.model.explain import contributions, feature_importance
from stages.model.file import read_model, save_model
from stages.model.link import apply_link
from stages.model.loaded.reading import RowReader
from stages.model.loaded.trees import in_rounds, leaf_numbering, node_table
from stages.model.loaded.wording import in_arguments, speaks_of_arguments, warn
from stages.model.loaded.xgboost_only import no_attribute
from stages.model.predict import predict
from stages.model.predict.prepared import PreparedModel

if TYPE_CHECKING:
    import pandas
    import shap

# Fewer rows are scored sooner than they are shared out among threads.
_FEW_ROWS = 1024
IterationRange = tuple[int, int] | None


class LoadedModel:
    """`X` is a NumPy or CuPy array or a SciPy sparse matrix with the model's features in order,
    or a pandas or Polars frame, whose columns are matched by name. Results are NumPy arrays.

    `iteration_range` is the first round to use, from 0, and the one after the last.
    """

    def __init__(self, model: Model, backend: Backend) -> None:
        self.model = model
        self.backend = backend
        self._opened_with: tuple[str, int | None] = "auto", None
        self._reader = RowReader(model.schema, backend)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.model.schema.names

    @property
    def digest(self) -> str:
        return model_digest(self.model)

    @property
    def best_iteration(self) -> int:
        """The last round that predictions use, from 0."""
        best = self.model.best_round
        return self.num_boosted_rounds() - 1 if best is None else best

    def num_boosted_rounds(self) -> int:
        """Counts the rounds after the best one too."""
        return self.model.rounds

    @speaks_of_arguments
    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> np.ndarray:
        """(rows,), or (rows, outputs) for several. A classifier gives probabilities."""
        features = self._reader.read(X)
        is_plain = base_margin is None and iteration_range is None
        is_few = isinstance(features, np.ndarray) and len(features) <= _FEW_ROWS
        if is_plain and is_few and self._prepared:
            scores = Scores(self._prepared.margins(features))
        else:
            model = in_rounds(self.model, iteration_range)
            scores = predict(model, self._dataset(features, base_margin), self.backend)
        values = (
            scores.margins if output_margin else apply_link(scores, self.model.task, self.backend)
        )
        values = self.backend.to_host(values)
        return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)

    @speaks_of_arguments
    def apply(self, X: Any, iteration_range: IterationRange = None) -> np.ndarray:
        """int32 (rows, trees): the number of the node that each row ends in."""
        numbering = leaf_numbering(in_rounds(self.model, iteration_range))
        leaves = predict(numbering, self._dataset(self._reader.read(X)), self.backend).margins
        return self.backend.to_host(leaves).T.astype(np.int32, order="C")

    @speaks_of_arguments
    def contributions(
        self, X: Any, *, base_margin: Any = None, iteration_range: IterationRange = None
    ) -> np.ndarray:
        """Exact SHAP values: (rows, features + 1), or (rows, outputs, features + 1) for several.

        The last is the bias, and with it they add up to the margin.
        """
        data = self._dataset(self._reader.read(X), base_margin)
        values = contributions(in_rounds(self.model, iteration_range), data, self.backend)
        values = self.backend.to_host(values)
        return values[:, 0] if self.model.task.outputs == 1 else values

    @speaks_of_arguments
    def shap_explanation(self, X: Any) -> "shap.Explanation":
        """`contributions` as the plots of the `shap` package take them."""
        import shap

        X = as_frame(X)
        values = np.moveaxis(self.contributions(X), -1, 1)
        cells, shown = self._reader.cells(X)
        names = list(self.feature_names)
        return shap.Explanation(values[:, :-1], values[:, -1], cells, shown, feature_names=names)

    def importance(self, importance_type: str = "gain") -> dict[str, float]:
        """By feature: `weight` (its splits), `gain`, `cover`, `total_gain` or `total_cover`."""
        values = feature_importance(self.model).of(importance_type).tolist()
        return dict(zip(self.feature_names, values, strict=True))

    def get_score(self, *, importance_type: str = "weight") -> dict[str, float]:
        """`importance` as XGBoost gives it: only the features in use."""
        splits = self.importance("weight")
        return {name: v for name, v in self.importance(importance_type).items() if splits[name]}

    def trees_to_dataframe(self) -> "pandas.DataFrame":
        """A row for each node of every tree, with XGBoost's columns."""
        return node_table(self.model)

    def save(self, path: str | os.PathLike[str]) -> None:
        save_model(self.model, path)

    save_model = save

    @speaks_of_arguments
    def export(self, path: str | os.PathLike[str], format: str = "xgboost", **options: Any) -> None:
        """As `pipeline=export`, whose other `export` keys are the `options`."""
        from stages.model.export import ExportParams, export_model

        given = {"output": os.fspath(path), "format": format, **options}
        params = build_params(ExportParams, given, {}, "export")
        if notes := export_model(self.model, params, self.backend).notes:
            warn(in_arguments(notes))

    def __reduce__(self) -> tuple[Any, ...]:
        return opened, (self.model, *self._opened_with)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(self, name)

    @cached_property
    def _prepared(self) -> PreparedModel | None:
        suits = PreparedModel.suits(self.model, self.backend)
        return PreparedModel(self.model, self.backend) if suits else None

    def _dataset(self, features: Any, base_margin: Any = None) -> Dataset:
        targets = Targets(features.shape[0], None, source="X")
        if base_margin is not None:
            blank = np.zeros((targets.rows, 1), np.float32)
            given = from_arrays(blank, backend=self.backend, base_margin=base_margin, source="X")
            targets = replace(targets, base_margin=given.targets.base_margin)
        return Dataset(upload(features, self.backend), targets, self.model.schema)


def opened(model: Model, device: str, threads: int | None) -> LoadedModel:
    """Pickles name this function. A copy opens the device and threads that were asked for."""
    loaded = LoadedModel(model, open_backend(device, threads))
    loaded._opened_with = device, threads
    return loaded


def load(
    path: str | os.PathLike[str], device: str = "auto", threads: int | None = None
) -> LoadedModel:
    """The model of a run's folder, or of a model file."""
    return opened(read_model(path), device, threads)
