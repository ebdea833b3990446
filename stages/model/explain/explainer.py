"""Exact path-dependent TreeSHAP: each feature's contribution to each row's margin."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stages.core.backend import Backend, Grid
from stages.core.backend.base import ceil_div
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, Model
from stages.ingest.matrix.host import upload
from stages.model import scoring_forest
from stages.model.explain.tour import POINTS, WEIGHTS_SHAPE, plan_tours
from stages.model.predict import starting_scores
from stages.model.predict.rows import check_width, row_arguments
from stages.model.relative import sources_of
from stages.relative import with_relative
from stages.target_statistics import recoded

_SHAP = "stages.model.explain.shap"
_THREADS = 256
_STACK_WORDS = POINTS + 1
_MOST_BLOCKS = 1 << 20
# Bounds on working memory, whatever the size of the data or the model.
_MOST_SUMS = 1 << 25
_MOST_WEIGHTED_SPLITS = 1 << 20
_MOST_SPILLED_WORDS = 1 << 26


class Explainer:
    """A model's trees up to its best round, laid out once for any number of batches."""

    def __init__(self, model: Model, backend: Backend) -> None:
        forest = scoring_forest(model)
        self._model, self._backend = model, backend
        sources = sources_of(model)
        self._plan = plan = plan_tours(forest, model.task.outputs, sources)
        # Each feature's first slot collects the credit of its other forms.
        self._credited, self._first_slots, owners = np.unique(
            sources[plan.used], return_index=True, return_inverse=True
        )
        firsts = self._first_slots[owners].tolist()
        self._merged = [(first, slot) for slot, first in enumerate(firsts) if first != slot]
        self._nodes, self._categories, self._visits, self._splits, self._rule, self._expected = map(
            backend.to_device,
            (forest.nodes, forest.categories, plan.visits, plan.splits, plan.rule, plan.expected),
        )
        self._used = backend.to_device(plan.used, np.int32)
        self._groups = [(backend.to_device(tours), size) for tours, size in _grouped(plan.tours)]

    @property
    def used_features(self) -> np.ndarray:
        """The schema's features that the trees split on in any form. Every other contributes 0."""
        return self._credited

    @property
    def used_columns(self) -> np.ndarray:
        """All that `of_columns` reads."""
        return self._plan.used

    def contributions(self, data: Dataset, features: np.ndarray | None = None) -> Array:
        """float32 (rows, outputs, features + 1), with the bias last. By default, every feature.

        With relative features, `data` must hold whole queries.
        """
        check_width(self._model, data)
        if relative := self._model.relative:
            data = with_relative(data, relative, self._backend)
        return self.of_columns(data, features)

    def of_columns(self, data: Dataset, features: np.ndarray | None = None) -> Array:
        """The same for any rows, where `data` has its relative features already."""
        backend, plan, task = self._backend, self._plan, self._model.task
        rows, slots = data.features.shape[0], len(plan.used)
        slot_of = np.full(len(self._model.schema.names), -1, np.int32)
        slot_of[self._credited] = self._first_slots
        column_slots = backend.to_device(slot_of if features is None else slot_of[features])
        columns = len(column_slots)
        start = starting_scores(data.targets, task, backend).margins
        values = backend.empty((rows, task.outputs, columns + 1), np.float32)
        step = max(1, _MOST_SUMS // (task.outputs * max(1, slots) * _THREADS)) * _THREADS
        data = recoded(data, self._model.schema, backend)
        cells = data.features
        for places, batch in (
            cells.read() if isinstance(cells, BatchedRows) else [(slice(0, rows), cells)]
        ):
            assert isinstance(places, slice), "relative features come in order"
            part, size = replace(data, features=upload(batch, backend)), batch.shape[0]
            for first in range(0, size, step):
                count, row = min(step, size - first), places.start + first
                backend.run(
                    f"{_SHAP}.write_values",
                    backend.cover(count * task.outputs * 32, cost=ceil_div(columns, 32)),
                    *(values, row, count, rows, task.outputs, columns, column_slots),
                    *(self._sums(part, first, count), slots, plan.unit, start, self._expected),
                )
        return values

    def _sums(self, data: Dataset, first: int, rows: int) -> Array:
        backend, slots = self._backend, len(self._plan.used)
        keys = backend.empty((slots, rows), np.int32)
        sums = backend.zeros((self._model.task.outputs, slots, rows), np.int64)
        backend.run(
            f"{_SHAP}.stage_keys",
            backend.cover(rows, 64, cost=slots),
            *(keys, first, rows, *row_arguments(data), self._used, slots),
        )
        for tours, splits in self._groups:
            weights = backend.empty((splits, *WEIGHTS_SHAPE), np.float32)
            backend.run(
                "stages.model.explain.weights.fill_weights",
                Grid(len(tours), work=weights.size),
                *(weights, tours, len(tours), self._splits, self._rule),
            )
            grid, spill = self._grid(rows, len(tours), splits)
            backend.run(
                f"{_SHAP}.add_credits",
                grid,
                *(sums, keys, rows, slots, tours, len(tours), self._visits, weights),
                *(self._nodes, self._categories, self._plan.levels, spill),
            )
        for first_slot, slot in self._merged:
            sums[:, first_slot] += sums[:, slot]
        return sums

    def _grid(self, rows: int, tours: int, splits: int) -> tuple[Grid, Array | None]:
        """The launch, and room for the stacks if trees are too deep for shared memory."""
        words = _STACK_WORDS * self._plan.levels * _THREADS
        tasks, work = ceil_div(rows, _THREADS) * tours, rows * splits * POINTS
        if 4 * words <= self._backend.shared_bytes_per_block:
            return Grid(min(tasks, _MOST_BLOCKS), _THREADS, 4 * words, work), None
        blocks = max(1, min(tasks, 4 * self._backend.multiprocessors, _MOST_SPILLED_WORDS // words))
        return Grid(blocks, _THREADS, work=work), self._backend.empty(blocks * words, np.int32)


def contributions(model: Model, data: Dataset, backend: Backend) -> Array:
    """float32 (rows, outputs, features + 1). With the bias, last, they add up to the margin."""
    return Explainer(model, backend).contributions(data)


def _grouped(tours: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Runs of tours whose weights are held at once, each with its number of splits."""
    firsts = tours["splits"].cumsum() - tours["splits"]
    group = firsts // _MOST_WEIGHTED_SPLITS
    for number in np.unique(group):
        own = tours[group == number]
        own["first_weight"] = own["splits"].cumsum() - own["splits"]
        yield own, int(own["splits"].sum())
