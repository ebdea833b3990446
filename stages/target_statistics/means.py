"""Each category's smoothed mean label, and for each training row that of other queries alone.

Labels are centred first, so an unknown or missing category has the statistic 0. All of it runs on
the host, and sums are integers, so that taking one running total from another leaves no trace of
a query's own labels.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.hashing import shuffle_keys
from stages.core.rng import Streams
from stages.core.types import Dataset, Targets
from stages.ingest.params import ReadingRules
from stages.target_statistics.columns import read_codes
from stages.target_statistics.params import TargetStatisticsParams

_PURPOSE = "target statistics"
# With fewer categories than bins, trees tell a category's folds apart, and so read their labels.
_FEWEST_FOR_FOLDS = 256


@dataclass(frozen=True)
class TargetStatistics:
    tables: dict[int, np.ndarray]
    """By feature, float32 (categories,): from all the training rows, for any other data."""
    rows: dict[int, np.ndarray]
    """By feature, float32 (rows,): what each training row sees."""


def target_statistics(
    data: Dataset,
    rules: ReadingRules,
    params: TargetStatisticsParams,
    backend: Backend,
    streams: Streams,
) -> TargetStatistics | None:
    """None if they are off, or no column has enough categories."""
    sizes = {feature: len(texts) for feature, texts in data.schema.categories.items()}
    features = [feature for feature, size in sizes.items() if size >= params.min_categories]
    if not (params.enabled and features):
        return None
    if rules.labels == "classes":
        raise UserError(
            f"Target statistics need labels that have a mean, and those of {rules.objective} are "
            "classes. Set target_statistics.enabled=false."
        )
    streams.key(_PURPOSE)
    labels = _Labels(data.targets, rules.ranks and params.within_queries, streams.seed, backend)
    tables, rows = {}, {}
    for feature, codes in read_codes(data, features, backend).items():
        tables[feature], rows[feature] = labels.means(codes, sizes[feature], params)
    return TargetStatistics(tables, rows)


class _Labels:
    """The training labels in a seeded order of queries, or of rows where there is only one list."""

    def __init__(self, targets: Targets, centres: bool, seed: int, backend: Backend) -> None:
        queries = targets.queries if targets.queries and len(targets.queries) > 1 else None
        starts = np.arange(targets.rows + 1) if queries is None else queries.starts
        query = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        shuffled = shuffle_keys(len(starts) - 1, seed, _PURPOSE).argsort()
        if queries is not None and queries.ids is not None:
            # By id, so that the order of the file does not matter.
            shuffled = queries.ids.argsort()[shuffled]
        self._turns = shuffled.argsort()[query]

        labels, weights = backend.to_host(targets.labels).astype(np.float64), np.ones(targets.rows)
        if targets.weights is not None:
            weights *= backend.to_host(targets.weights)
        if queries is not None and queries.weights is not None:
            weights *= queries.weights[query]
        if weights.any():
            weights *= np.count_nonzero(weights) / weights.cumsum()[-1]
        self._is_centred = centres and queries is not None
        if self._is_centred:
            # A ranker cannot use how well a query does as a whole.
            query_means = _ratio(np.bincount(query, weights * labels), np.bincount(query, weights))
            labels -= query_means[query]
        self._sums, self._weights = _Exact(weights * labels), _Exact(weights)
        self._known_priors: dict[int | None, tuple[float, np.ndarray]] = {}

    def means(
        self, codes: np.ndarray, count: int, params: TargetStatisticsParams
    ) -> tuple[np.ndarray, ...]:
        """The table and the rows' values. A missing cell has the code `count`."""
        smoothing, folds = params.smoothing, params.folds if count >= _FEWEST_FOR_FOLDS else None
        prior, row_priors = self._priors(folds)
        (sums, weights), (row_sums, row_weights) = self._totals(codes, count + 1, folds)
        table = (sums - weights * prior) / (weights + smoothing)
        rows = (row_sums - row_weights * row_priors) / (row_weights + smoothing)
        return table[:count].astype(np.float32), np.where(codes < count, rows, 0).astype(np.float32)

    def _priors(self, folds: int | None) -> tuple[float, np.ndarray]:
        """The mean label, of all rows and of those that each sees. Columns share it."""
        if self._is_centred:
            return 0.0, np.zeros(len(self._turns))
        if folds not in self._known_priors:
            whole, seen = self._totals(np.zeros_like(self._turns), 1, folds)
            self._known_priors[folds] = _ratio(*whole)[0], _ratio(*seen)
        return self._known_priors[folds]

    def _totals(
        self, codes: np.ndarray, count: int, folds: int | None
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Labels and weights: summed for each code, and over the fellows that each row sees."""
        keys = codes * len(codes) + self._turns % min(folds or len(codes), len(codes))
        order = keys.argsort()
        is_first = np.append(True, np.diff(keys[order]) != 0)
        bounds, turn = np.append(np.flatnonzero(is_first), len(keys)), np.empty_like(order)
        turn[order] = is_first.cumsum() - 1
        starts = np.append(0, np.bincount(codes, minlength=count).cumsum())
        sums = [values.between(order) for values in (self._sums, self._weights)]
        seen = [s(starts[codes], bounds[turn]) for s in sums]
        if folds:
            later = [s(bounds[turn + 1], starts[codes + 1]) for s in sums]
            seen = [before + after for before, after in zip(seen, later, strict=True)]
        return [s(starts[:-1], starts[1:]) for s in sums], seen


class _Exact:
    """Numbers as integers on a power-of-two scale, on which no sum of them overflows."""

    def __init__(self, values: np.ndarray) -> None:
        self._exponent = 62 - len(values).bit_length() - int(np.frexp(np.abs(values).max())[1])
        self._integers = np.rint(np.ldexp(values, self._exponent)).astype(np.int64)

    def between(self, order: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """What gives the sums from some places in `order` up to others."""
        running = np.append(0, self._integers[order].cumsum())
        return lambda first, end: np.ldexp(running[end] - running[first], -self._exponent)


def _ratio(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.divide(sums, weights, out=np.zeros(len(sums)), where=weights > 0)
