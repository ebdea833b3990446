"""A `Dataset` from values in memory. Device arrays stay on the device."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Dataset, Schema, SparseRows
from stages.ingest.after_fork import with_polars
from stages.ingest.array_features import FeatureSettings, read_features
from stages.ingest.columns.categories import meaning, split_query_warnings
from stages.ingest.columns.labels import checked_labels, with_classes
from stages.ingest.columns.targets import (
    TEXT,
    Grouping,
    RowFacts,
    build_targets,
    check_facts,
    check_query_ids,
    group_by_query,
    is_on_gpu,
    on_host,
)
from stages.ingest.dataset import gather
from stages.ingest.formats.frames import as_frame, bytes_as_text, concatenate_frames, is_frame
from stages.ingest.matrix.host import take_rows, upload
from stages.ingest.matrix.reader import ReadOptions
from stages.ingest.messages import quoted
from stages.ingest.parallel import threads_of
from stages.ingest.params import DataParams, ReadingRules

_FEWEST_QUERIES_COMPARED, _MOST_QUERIES_COMPARED = 4, 32


def from_arrays(
    X: Any,
    y: Any = None,
    *,
    backend: Backend,
    qid: Any = None,
    group: Any = None,
    weights: Any = None,
    query_weights: Any = None,
    positions: Any = None,
    doc_ids: Any = None,
    base_margin: Any = None,
    feature_names: Sequence[str] | None = None,
    categorical: Sequence[int | str] = (),
    absent: str = "zero",
    schema: Schema | None = None,
    rules: ReadingRules | None = None,
    source: str = "the data",
    missing_value: float | None = None,
    propensities: Any = None,
) -> Dataset:
    """`X` is a NumPy or CuPy array, a SciPy sparse matrix, or a table of features.

    `qid` has one id a row, in any order, and `group` the size of each query in turn; with neither,
    the rows form one query. `query_weights` has one value a query, in order of first appearance,
    or one a row. `base_margin` is (rows,) or (rows, outputs). Give the training data's `schema`
    for any other data. Messages count rows from 0.
    """
    settings = FeatureSettings(feature_names, categorical, absent, schema, source, missing_value)
    features, found_schema, warnings = read_features(X, settings, backend)
    given = _Arguments(features.shape[0], source, backend)
    if (labels := given.vector("y", y)) is not None:
        found_schema = schema or with_classes(found_schema, labels, rules, source)
        labels = checked_labels(labels, found_schema, rules, given.place)
    grouping, documents = given.grouping(qid, group), given.vector("doc_ids", doc_ids)
    facts = RowFacts(
        doc_ids=None if documents is None else on_host(documents).astype(TEXT),
        weights=given.numbers("weights", weights),
        query_weights=given.query_weights(query_weights, grouping),
        positions=given.numbers("positions", positions),
        base_margins=given.margins(base_margin),
        propensities=given.numbers("propensity", propensities),
    )
    check_facts(facts, given.place)
    facts = replace(facts, labels=labels)
    targets = build_targets(given.rows, facts, grouping, source, given.place, backend)
    warnings += tuple(split_query_warnings(grouping.ids, source))
    if schema is None and not isinstance(features, SparseRows):
        warnings += tuple(_copied_id_warnings(features, found_schema, grouping, backend))
    if grouping.order is not None and isinstance(features, SparseRows):
        features = take_rows(features, grouping.order)
    elif grouping.order is not None:
        features = backend.to_device(features)[backend.to_device(grouping.order)]
    return Dataset(upload(features, backend), targets, found_schema, warnings)


def from_table(
    table: Any,
    params: DataParams | None = None,
    *,
    backend: Backend,
    schema: Schema | None = None,
    rules: ReadingRules | None = None,
    source: str = "the data",
) -> Dataset:
    """A frame or Arrow table that holds its labels and query ids, read as a file would be."""
    from stages.ingest.table.reader import read_frame

    options = ReadOptions(params or DataParams(), schema, rules, threads_of(backend))
    if options.params.splitter is not None:
        raise UserError(f"{source}: data.{options.params.splitter} splits files. Filter the frame.")
    return gather(read_frame(table, source, options), source, backend)


def from_batches(batches: Iterable[Any], *, backend: Backend, **options: Any) -> Dataset:
    """Joins batches that are each `(X, y)`, `(X, y, qid)`, or a dict of `from_arrays`' arguments.

    A query may span batches. `options` go to `from_arrays`.
    """
    parts: dict[str, list[Any]] = {}
    for number, batch in enumerate(batches):
        if isinstance(batch, tuple) and len(batch) <= 3:
            batch = dict(zip(("X", "y", "qid"), batch, strict=False))
        given = batch if isinstance(batch, Mapping) else {"X": batch}
        # Copied, because an iterator may fill the same buffers again.
        given = {
            k: v.copy() if hasattr(v, "copy") else v for k, v in given.items() if v is not None
        }
        if "X" not in given or (number and given.keys() != parts.keys()):
            raise UserError(f"Batch {number} has {list(given)}. Give every batch the same, with X.")
        for name, value in given.items():
            parts.setdefault(name, []).append(value)
    if not parts:
        raise UserError("There are no batches. If the iterator has been used, make it again.")
    joined = {name: _concatenate(name, parts.pop(name), backend) for name in list(parts)}
    return from_arrays(**joined, **options, backend=backend)


def _copied_id_warnings(
    features: Any, schema: Schema, grouping: Grouping, backend: Backend
) -> Iterator[str]:
    """Finds the query ids among the features, by the first and last rows of some queries."""
    if grouping.ids is None or len(grouping.ids) < _FEWEST_QUERIES_COMPARED:
        return
    starts = grouping.starts[: _MOST_QUERIES_COMPARED + 1]
    rows, ids = np.r_[starts[:-1], starts[1:] - 1], np.tile(grouping.ids[: len(starts) - 1], 2)
    rows = rows if grouping.order is None else grouping.order[rows]
    sample = on_host(features[backend.to_device(rows) if is_on_gpu(features) else rows])
    is_copy = np.zeros(len(schema.names), bool)
    if ids.dtype.kind == "i":
        is_copy = (sample == ids.astype(np.float32)[:, None]).all(axis=0)
    for feature, texts in schema.categories.items():
        if len(texts) == len(grouping.ids) and not np.isnan(sample[:, feature]).any():
            written = [texts[int(code)] for code in sample[:, feature]]
            is_copy[feature] = written == [*map(str, ids.tolist())]
    for feature in np.flatnonzero(is_copy).tolist():
        yield (
            f"Column {quoted(schema.names[feature])} holds the query ids, and is used as a "
            "feature. If it is not one, leave it out of X."
        )


def _concatenate(name: str, parts: list[Any], backend: Backend) -> Any:
    try:
        parts = [as_frame(part, name) for part in parts]
        if is_frame(parts[0]):
            return concatenate_frames(parts, name)
        if hasattr(parts[0], "tocsr"):
            from scipy import sparse

            return sparse.vstack(parts, "csr")
        if any(map(is_on_gpu, parts)):
            return backend.xp.concatenate([backend.to_device(part) for part in parts])
        masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
        return (np.ma if masked else np).concatenate(parts)
    except ValueError as error:
        raise UserError(f"The batches of {name} do not have the same columns: {error}") from None


@dataclass(frozen=True)
class _Arguments:
    """Converts and checks the arguments beside X. Each method passes None through."""

    rows: int
    source: str
    backend: Backend

    def place(self, row: int) -> str:
        return f"{self.source}, row {row}"

    def vector(self, name: str, values: Any) -> Any:
        """One value a row, as `_array` gives them."""
        if values is None:
            return None
        if (values := self._array(values)).shape not in ((self.rows,), (self.rows, 1)):
            raise UserError(
                f"{self.source}: {name} has shape {values.shape}, but X has {self.rows} rows."
            )
        return values.reshape(-1)

    def numbers(self, name: str, values: Any) -> Any:
        return None if values is None else self._numeric(name, self.vector(name, values))

    def grouping(self, qid: Any, group: Any) -> Grouping:
        if qid is not None and group is not None:
            raise UserError(f"{self.source}: give qid or group, not both.")
        if qid is not None:
            check_query_ids(qid := self.vector("qid", qid), self.place)
            return group_by_query(qid)
        sizes = np.array([self.rows]) if group is None else on_host(self._numeric("group", group))
        is_whole = ((sizes > 0) & (sizes == sizes.round())).all()
        if not (is_whole and sizes.ndim == 1 and sizes.sum() == self.rows):
            raise UserError(
                f"{self.source}: group must hold each query's size, whole numbers from 1 that add "
                f"up to the {self.rows} rows. For one id a row, use qid."
            )
        return Grouping.of_sizes(sizes.astype(np.int64))

    def query_weights(self, values: Any, grouping: Grouping) -> Any:
        """One a row, though there may be one a query."""
        if values is not None and len(values) == len(sizes := np.diff(grouping.starts)):
            values = on_host(self._array(values)).repeat(sizes, axis=0)
            values = values if grouping.order is None else values[grouping.order.argsort()]
        return self.numbers("query_weights", values)

    def margins(self, values: Any) -> Any:
        if values is None:
            return None
        values = self._numeric("base_margin", values)
        if values.ndim not in (1, 2) or len(values) != self.rows:
            raise UserError(
                f"{self.source}: base_margin must be numbers of shape ({self.rows},) or "
                f"({self.rows}, outputs), not {values.dtype} of shape {values.shape}."
            )
        return values.reshape(self.rows, -1)

    def _numeric(self, name: str, values: Any) -> Any:
        """Objects and text as float64, with NaN where one is missing."""
        if (values := self._array(values)).dtype.kind != "T":
            return values
        try:
            texts = [meaning(text) or "nan" for text in values.ravel().tolist()]
            return np.array(texts, np.float64).reshape(values.shape)
        except ValueError as error:
            raise UserError(f"{self.source}: {name} must be numbers ({error}).") from None

    def _array(self, values: Any) -> Any:
        """Numbers where they were given, or TEXT that is empty where a value is missing."""
        if isinstance(values, list | tuple) and values and isinstance(values[0], bytes):
            values = np.array(values, object)  # NumPy's own bytes lose their last zeros.
        elif isinstance(values, np.ma.MaskedArray) and values.mask.any():
            values = np.array(values.tolist(), object)
        elif type(getattr(values, "dtype", None)).__name__.endswith("Int128"):
            values = np.array(values.to_list(), object)  # Polars has these, and NumPy does not.
        values = self.backend.to_device(values) if is_on_gpu(values) else np.asarray(values)
        if (kind := values.dtype.kind) in "biuf":
            wider = np.int8 if kind == "b" else np.float32 if values.dtype == np.float16 else None
            return values.astype(wider) if wider else values
        if kind in "OS":
            cells = values.ravel().tolist()
            if cells and isinstance(cells[0], bytes):
                cells = with_polars(bytes_as_text, cells)
            return np.array([*map(_as_text, cells)], TEXT).reshape(values.shape)
        text = values.astype(TEXT, copy=False)
        return np.where(np.isnat(values), "", text) if kind in "mM" else text


def _as_text(value: Any) -> str:
    """The same for 7 and 7.0. Empty for None, NaN, and pandas' NA, which cannot be compared."""
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
