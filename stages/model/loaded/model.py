"""A model on a device, ready to score arrays and data frames."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.backend import Backend, open_backend
from stages.core.params import build_params
from stages.core.types import Dataset, Model, Scores, Targets
from stages.cuts.cells import dense_cells
from stages.ingest.formats.frames import as_frame
from stages.ingest.matrix.host import take_rows, upload
from stages.model.digest import model_digest
from stages.model.explain import contributions, feature_importance
from stages.model.file import read_model, save_model
from stages.model.forest import scoring_forest
from stages.model.link import apply_link
from stages.model.loaded.queries import targets_of, with_queries
from stages.model.loaded.reading import RowReader
from stages.model.loaded.trees import in_rounds, leaf_numbering, node_table, trees_in_rounds
from stages.model.loaded.wording import in_arguments, speaks_of_arguments, warn
from stages.model.loaded.xgboost_only import no_attribute
from stages.model.predict import predict, starting_scores
from stages.model.predict.rows import in_input_order
from stages.model.predict.scoring import prepare
from stages.objective import link_of
from stages.relative.forms import RelativeColumns

if TYPE_CHECKING:
    import pandas
    import shap

    from stages.model.predict.prepared import PreparedForest

IterationRange = tuple[int, int] | None
# With more, relative features are made a batch at a time.
_MOST_CELLS = 1 << 22


class LoadedModel:
    """A trained model, ready to score and explain rows. `load` makes one.

    Threads may share it, and it pickles. Results are NumPy arrays, with the same bits on the CPU
    and the GPU.

    Args:
        model: The trees, and how their training data was read.
        backend: The device that scores.
    """

    def __init__(self, model: Model, backend: Backend) -> None:
        self.model = model
        self.backend = backend
        self._opened_with: tuple[str, int | None] = "auto", None
        self._path: Path | None = None
        """What `load` opened, where a comparison looks for the run's audit."""
        self._reader = RowReader(model.schema, backend)
        self._has_link = link_of(model.task) != "identity"

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The features, in the order in which an array must have them."""
        return self.model.schema.names

    @property
    def needs_queries(self) -> bool:
        """Whether it has relative features, so that a row's score depends on its query's others."""
        return bool(self.model.relative)

    @property
    def digest(self) -> str:
        """The SHA-256 of the intercept, splits and leaves in use, as a run's `model_digest`."""
        return model_digest(self.model)

    @property
    def best_iteration(self) -> int:
        """The last round that predictions use, from 0."""
        best = self.model.best_round
        return self.num_boosted_rounds() - 1 if best is None else best

    def num_boosted_rounds(self) -> int:
        """How long the model was trained.

        Returns:
            The number of rounds, with any that came after the best one.
        """
        return self.model.rounds

    @speaks_of_arguments
    def predict(
        self,
        X: Any,
        *,
        qid: Any = None,
        group: Any = None,
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> np.ndarray:
        """Scores the rows. If the model `needs_queries`, give every row of each query in one call.

        Args:
            X: A pandas or Polars frame or an Arrow table, whose columns are matched by name. Or a
                NumPy or CuPy array or SciPy sparse matrix of numbers, with the features in order.
            qid: (rows,): each row's query id, in any order. By default, a frame's column with the
                name that it had in training, or `qid`, `query`, `query_id` or `group`. Ignored
                unless the model `needs_queries`.
            group: (queries,): in place of `qid`, each query's size in turn. One list is `[len(X)]`.
            output_margin: Give the sums of the leaves, before any link such as the logistic.
            base_margin: Each row's starting margin, in place of the intercept: (rows,), or
                (rows, outputs).
            iteration_range: The first round to use, from 0, and the one after the last. By default,
                all up to the best.

        Returns:
            float32 (rows,), or (rows, outputs) for several classes or quantiles. A classifier
            gives probabilities. Rows are in input order.

        Raises:
            UserError: If `X` lacks a feature, or holds a value that the feature cannot have, or if
                the model needs queries and gets none.
        """
        features, targets = self._read(X, qid, group, base_margin)
        if (prepared := self._prepared) and (
            columns := self._columns(features, targets)
        ) is not None:
            forest, trees, intercept = prepared
            if iteration_range is not None:
                trees = trees_in_rounds(self.model, iteration_range)
            if base_margin is None:
                values = intercept.repeat(features.shape[0], 1)
            else:
                values = starting_scores(targets, self.model.task, self.backend).margins
            forest.add(values, columns, trees)
        else:
            model = in_rounds(self.model, iteration_range)
            values = predict(model, self._dataset(features, targets), self.backend).margins
        if self._has_link and not output_margin:
            values = apply_link(Scores(values), self.model.task, self.backend)
        values = in_input_order(self.backend.to_host(values), targets, axis=1)
        return values[0] if len(values) == 1 else np.ascontiguousarray(values.T)

    @speaks_of_arguments
    def apply(
        self, X: Any, iteration_range: IterationRange = None, *, qid: Any = None, group: Any = None
    ) -> np.ndarray:
        """Finds the leaf that each row reaches in each tree.

        Args:
            X: The rows, as for `predict`.
            iteration_range: The first round to use, from 0, and the one after the last. By default,
                all up to the best.
            qid, group: The rows' queries, as for `predict`.

        Returns:
            int32 (rows, trees): the leaf's `Node` in `trees_to_dataframe`.

        Raises:
            UserError: If `X` lacks a feature, or holds a value that the feature cannot have.
        """
        numbering = leaf_numbering(in_rounds(self.model, iteration_range))
        data = self._dataset(*self._read(X, qid, group))
        leaves = self.backend.to_host(predict(numbering, data, self.backend).margins)
        return in_input_order(leaves.T, data.targets).astype(np.int32, order="C")

    @speaks_of_arguments
    def contributions(
        self,
        X: Any,
        *,
        qid: Any = None,
        group: Any = None,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> np.ndarray:
        """Splits each row's margin among the features, as exact SHAP values.

        A feature's value includes what it does through its relative forms.

        Args:
            X: The rows, as for `predict`.
            qid, group: The rows' queries, as for `predict`.
            base_margin: Each row's starting margin, in place of the intercept: (rows,), or
                (rows, outputs).
            iteration_range: The first round to use, from 0, and the one after the last. By default,
                all up to the best.

        Returns:
            float32 (rows, features + 1), or (rows, outputs, features + 1) for several outputs.
            The last is the bias, and with it they add up to the margin.

        Raises:
            UserError: If `X` lacks a feature, or holds a value that the feature cannot have.
        """
        data = self._dataset(*self._read(X, qid, group, base_margin))
        values = contributions(in_rounds(self.model, iteration_range), data, self.backend)
        values = in_input_order(self.backend.to_host(values), data.targets)
        return values[:, 0] if self.model.task.outputs == 1 else values

    @speaks_of_arguments
    def shap_explanation(self, X: Any, *, qid: Any = None, group: Any = None) -> "shap.Explanation":
        """`contributions`, as the plots of the `shap` package take them. It needs that package.

        Args:
            X: The rows, as for `predict`.
            qid, group: The rows' queries, as for `predict`.

        Returns:
            An explanation with the features' names, and each category shown as its text.

        Raises:
            UserError: If `X` lacks a feature, or holds a value that the feature cannot have.
        """
        import shap

        X, qid = with_queries(self.model, as_frame(X), qid, group)
        values = np.moveaxis(self.contributions(X, qid=qid, group=group), -1, 1)
        cells, shown = self._reader.cells(X)
        names = list(self.feature_names)
        return shap.Explanation(values[:, :-1], values[:, -1], cells, shown, feature_names=names)

    def importance(self, importance_type: str = "gain") -> dict[str, float]:
        """How much the trees in use rely on each feature.

        Args:
            importance_type: `weight` counts a feature's splits. `gain` and `cover` are the means
                of their gains and of their sums of hessians; `total_gain` and `total_cover` the
                totals.

        Returns:
            A value for every feature, by name. It is 0 for one that no tree uses.
        """
        values = feature_importance(self.model).of(importance_type).tolist()
        return dict(zip(self.feature_names, values, strict=True))

    def get_score(self, *, importance_type: str = "weight") -> dict[str, float]:
        """`importance`, as XGBoost gives it.

        Args:
            importance_type: As for `importance`.

        Returns:
            A value by name, for only the features that some tree uses.
        """
        splits = self.importance("weight")
        return {name: v for name, v in self.importance(importance_type).items() if splits[name]}

    def trees_to_dataframe(self) -> "pandas.DataFrame":
        """Lists every node of every tree. It needs pandas.

        Returns:
            A frame with XGBoost's columns. `Yes` is where a number below `Split` goes, or one of
            `Category`. A leaf's `Gain` is its value. A relative feature is named as in `z(price)`.
        """
        return node_table(self.model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as the JSON file that `load` reads. `save_model` is the same.

        Args:
            path: The file, which is replaced only once the new one is whole.

        Raises:
            UserError: If the file cannot be written.
        """
        save_model(self.model, path)

    save_model = save

    @speaks_of_arguments
    def export(self, path: str | os.PathLike[str], format: str = "xgboost", **options: Any) -> None:
        """Writes the model for another runtime, as `pipeline=export` does.

        What that runtime must be told, such as how to give it dates, comes as a warning.

        Args:
            path: The file to write.
            format: `xgboost`, `onnx`, `elasticsearch`, `elasticsearch_builtin`, `opensearch`,
                `solr` or `vespa_expression`.
            **options: The command's other `export` keys, such as `feature_names` and `name`.

        Raises:
            UserError: If the target could not score as the model does.
        """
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
    def _prepared(self) -> tuple["PreparedForest", range, np.ndarray] | None:
        """Every tree, laid out; those in use; and a row's starting margins."""
        model, backend = self.model, self.backend
        if not (forest := prepare(scoring_forest(replace(model, best_round=None)), backend)):
            return None
        intercept = starting_scores(Targets(1, None), model.task, backend).margins
        return forest, range(len(scoring_forest(model))), intercept

    @cached_property
    def _relative(self) -> RelativeColumns:
        return RelativeColumns(self.model.relative or (), len(self.feature_names), self.backend)

    def _read(self, X: Any, qid: Any, group: Any, base_margin: Any = None) -> tuple[Any, Targets]:
        """The features, grouped by query if the model needs that."""
        if not self.model.relative:
            features = self._reader.read(X)
            return features, targets_of(features.shape[0], None, None, base_margin, self.backend)
        X, qid = with_queries(self.model, X, qid, group)
        features = self._reader.read(X)
        targets = targets_of(features.shape[0], qid, group, base_margin, self.backend)
        order = targets.input_rows
        return features if order is None else take_rows(features, order), targets

    def _columns(self, features: Any, targets: Targets) -> Any:
        """All that the trees split on, on the CPU. None where that is too much to hold."""
        if not self.model.relative:
            return features
        if targets.rows * self._relative.width > _MOST_CELLS:
            return None
        assert targets.queries is not None
        return self._relative.of(dense_cells(features, self.backend), targets.queries.starts)

    def _dataset(self, features: Any, targets: Targets) -> Dataset:
        return Dataset(upload(features, self.backend), targets, self.model.schema)


def opened(model: Model, device: str, threads: int | None) -> LoadedModel:
    """Pickles name this function. A copy opens the device and threads that were asked for."""
    loaded = LoadedModel(model, open_backend(device, threads))
    loaded._opened_with = device, threads
    return loaded


def load(
    path: str | os.PathLike[str], device: str = "auto", threads: int | None = None
) -> LoadedModel:
    """Opens a model for scoring. Loading runs no code from the file.

    Args:
        path: A run or its folder, or a model file: Rankline's, XGBoost's or LightGBM's.
        device: `cpu`, `cuda`, or `auto` for the GPU if there is one. A query at a time is scored
            sooner on the CPU.
        threads: The most CPU threads to use. By default, all that the process may.

    Returns:
        The model on that device.

    Raises:
        UserError: If the file is absent or damaged, or its model cannot be scored as its own
            library scores it.
    """
    loaded = opened(read_model(path), device, threads)
    loaded._path = Path(path).expanduser().absolute()
    return loaded
