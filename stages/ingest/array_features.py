"""The feature matrix of `from_arrays`, from a dense array, a sparse matrix or a data frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from stages.core.backend import Backend, open_backend
from stages.core.errors import UserError
from stages.core.types import Schema, SparseRows
from stages.ingest.after_fork import with_polars
from stages.ingest.columns.float32 import LARGE, CloseValues, adjusted, is_narrow, rounded
from stages.ingest.columns.missing import markers_of, with_marker
from stages.ingest.columns.targets import is_on_gpu, on_host
from stages.ingest.dataset import finished, join_batches
from stages.ingest.formats.frames import as_frame, is_frame, plain_objects, with_empty_parts
from stages.ingest.matrix.builder import MatrixBuilder
from stages.ingest.matrix.reader import ReadOptions
from stages.ingest.messages import quoted
from stages.ingest.parallel import threads_of
from stages.ingest.params import MAX_CATEGORIES, MAX_FEATURES, DataParams

_CHUNK_CELLS = 1 << 26
_CHUNK_ROWS = 1 << 16
_HEAD_ROWS = 1024


@dataclass(frozen=True)
class FeatureSettings:
    names: Sequence[str] | None
    categorical: Sequence[int | str]
    absent: str
    schema: Schema | None
    source: str
    missing_value: float | None = None


def read_features(
    X: Any, given: FeatureSettings, backend: Backend
) -> tuple[Any, Schema, tuple[str, ...]]:
    """The float32 matrix, on the host or the device; its schema; and warnings."""
    if is_frame(X := as_frame(X, given.source)):
        return with_polars(_from_frame, X, given, threads_of(backend))
    if is_on_gpu(X) and backend.xp is not np:
        X = backend.xp.asarray(X)
    elif not hasattr(X, "tocsr"):
        X = _host_numbers(X.get() if is_on_gpu(X) else X, given.source)
    if len(X.shape) != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise UserError(
            f"{given.source}: X must be numbers of shape (rows, features), with at least one of "
            f"each, not {X.dtype} of shape {X.shape}."
        )
    schema, warnings = _schema(X.shape[1], given), dict[object, str]()
    with np.errstate(over="ignore"):
        if hasattr(X, "tocsr"):
            features = _from_sparse(X, schema, given.source, warnings)
        else:
            features, schema = _from_dense(X, schema, given, backend, warnings)
    if given.schema is None and given.categorical:
        schema = replace(schema, categories=_categories(features, schema, given))
    return features, schema, tuple(warnings.values())


def _from_frame(X: Any, given: FeatureSettings, threads: int) -> tuple[Any, Schema, tuple]:
    from stages.ingest.table.reader import read_frame

    if given.schema is not None:
        X = with_empty_parts(X, given.schema.names, given.source)
    params = DataParams(
        categorical=tuple(given.categorical), absent=given.absent, missing_value=given.missing_value
    )
    options = ReadOptions(params, given.schema, threads=threads)
    reader = read_frame(X, given.source, options, only_features=True)
    host = open_backend("cpu", reader.threads)
    features = finished(join_batches(reader, given.source, host)[0], reader)
    return features, reader.schema, tuple(reader.warnings.values())


def _host_numbers(X: Any, source: str) -> np.ndarray:
    try:
        if isinstance(X, np.ma.MaskedArray):
            return np.ma.filled(X.astype(np.float64), np.nan)
        X = plain_objects(np.asarray(X))
        return X.astype(np.float64) if X.dtype.kind == "O" else X
    except (TypeError, ValueError) as error:
        raise UserError(
            f"{source}: X is not a matrix of numbers ({error}). Give text columns in a data frame."
        ) from None


def _schema(width: int, given: FeatureSettings) -> Schema:
    if width > MAX_FEATURES:
        raise UserError(f"{given.source}: X has more features than the limit of {MAX_FEATURES:,}.")
    names = None if given.names is None else tuple(map(str, given.names))
    if names is not None and (len(names) != width or len(set(names)) != width):
        raise UserError(f"{given.source}: feature_names must be {width} different names.")
    if given.schema is None:
        schema = Schema(names or tuple(f"f{index}" for index in range(width)), absent=given.absent)
        return with_marker(schema, given.missing_value)
    if len(given.schema.names) != width or names not in (None, given.schema.names):
        raise UserError(
            f"{given.source} has {width} features, and the training data had "
            f"{len(given.schema.names)}. Give it the same features in the same order."
        )
    return given.schema


def _from_dense(
    X: Any, schema: Schema, given: FeatureSettings, backend: Backend, warnings: dict[object, str]
) -> tuple[Any, Schema]:
    """For training data, the schema gains any offsets that it needs."""
    columns, names = np.arange(X.shape[1]), schema.names
    for feature in schema.dates:
        if (is_far := abs(X[:, feature]) > LARGE).any():
            raise UserError(
                f"{given.source}, row {int(is_far.argmax())}, column {quoted(names[feature])}: an "
                "array holds a time as days since 1970, and this is too many. Divide epoch seconds "
                "by 86400, or give times in a data frame."
            )
    written = adjusted(X, columns, schema, markers_of(schema.missing, schema.missing_value))
    features = backend.to_device(written, np.float32)
    checked = features if np.can_cast(written.dtype, np.float32) else written
    step = max(1, (_CHUNK_CELLS if is_on_gpu(checked) else _CHUNK_CELLS >> 8) // len(names))

    def cell(top: int, row: int, column: int) -> tuple[str, str]:
        return f"{given.source}, row {top + row}", names[column]

    for top in range(0, len(X), step):
        rounded(checked[top : top + step], columns, partial(cell, top), warnings)
    if given.schema is not None or schema.offsets:
        return features, schema
    # Only a column that lost digits, or whose range is narrow, can need an offset.
    may_merge, offsets = np.array([("rounding", name) in warnings for name in names]), {}
    if written.dtype == np.float64:
        head = on_host(written[:_HEAD_ROWS])
        low, high = np.fmin.reduce(head), np.fmax.reduce(head)
        may_merge |= is_narrow(low, high) | np.isnan(low)
    for column in np.flatnonzero(may_merge).tolist():
        close = CloseValues(names[column])
        for top in range(0, len(X), _CHUNK_ROWS):
            close.add(on_host(written[top : top + _CHUNK_ROWS, column]))
        if offset := close.offset(given.source):
            offsets[column] = offset
    if not offsets:
        return features, schema
    warnings.clear()
    return _from_dense(X, replace(schema, offsets=offsets), given, backend, warnings)


def _from_sparse(X: Any, schema: Schema, source: str, warnings: dict[object, str]) -> Any:
    if schema.offsets:
        raise UserError(
            f"{source} is sparse, and the model subtracts an offset from "
            f"{quoted(schema.names[min(schema.offsets)])}. Give a dense array or a frame."
        )
    X = (X.get() if type(X).__module__.startswith("cupyx") else X).tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    starts, columns = X.indptr.astype(np.int64), X.indices.astype(np.int32, copy=False)

    def cell(_: int, entry: int) -> tuple[str, str]:
        row = starts.searchsorted(entry, side="right") - 1
        return f"{source}, row {row}", schema.names[columns[entry]]

    values = adjusted(
        X.data[None], columns, schema, markers_of(schema.missing, schema.missing_value)
    )
    values, zero = rounded(values, columns, cell, warnings)[0], schema.absent == "zero"
    builder = MatrixBuilder(source, open_backend("cpu", 1), may_be_sparse=True)
    builder.add(SparseRows(starts, columns, values, X.shape, zero))
    return builder.finish(0, X.shape[1], zero)


def _categories(
    features: Any, schema: Schema, given: FeatureSettings
) -> dict[int, tuple[str, ...]]:
    """In an array, a category is a whole number from 0, which is both its code and its name."""
    if isinstance(features, SparseRows):
        raise UserError(f"{given.source}: wide sparse data cannot have categorical features.")
    categories = {}
    for column in given.categorical:
        index = schema.names.index(column) if column in schema.names else column
        if isinstance(index, str) or not 0 <= index < len(schema.names):
            raise UserError(f"categorical: {given.source} has no feature {column!r}.")
        codes = features[:, index]
        codes = codes[codes == codes]
        if ((codes < 0) | (codes >= MAX_CATEGORIES) | (codes != codes.round())).any():
            raise UserError(
                f"{given.source}: categorical feature {quoted(schema.names[index])} must hold "
                f"whole numbers from 0 to {MAX_CATEGORIES - 1:,}. Or give it in a data frame."
            )
        categories[index] = tuple(map(str, range(int(codes.max()) + 1 if len(codes) else 1)))
    return dict(sorted(categories.items()))
