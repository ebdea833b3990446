"""The feature matrix of `from_arrays`, from a dense array, a sparse matrix or a data frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stages.core.backend import Backend, open_backend
from stages.core.errors import UserError
from stages.core.types import Schema, SparseRows
from stages.ingest.after_fork import with_polars
from stages.ingest.columns.float32 import (
    CloseValues,
    keeping_sides,
    loses_information,
    rounding_warning,
)
from stages.ingest.columns.missing import encoded_features, is_marked, markers_of, with_marker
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
    params = DataParams(
        categorical=tuple(given.categorical), absent=given.absent, missing_value=given.missing_value
    )
    if is_frame(X := as_frame(X, given.source)):
        options = ReadOptions(params, given.schema, threads=threads_of(backend))
        return with_polars(_from_frame, X, options, given)
    if is_on_gpu(X) and backend.xp is not np:
        X = backend.xp.asarray(X)
    elif not hasattr(X, "tocsr"):
        X = _host_numbers(X.get() if is_on_gpu(X) else X, given.source)
    if len(X.shape) != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise UserError(
            f"{given.source}: X must be numbers of shape (rows, features), with at least one of "
            f"each, not {X.dtype} of shape {X.shape}."
        )
    schema = _schema(X.shape[1], given)
    with np.errstate(over="ignore"):
        if hasattr(X, "tocsr"):
            features, warnings = _from_sparse(X, schema, given.source)
        else:
            X = _without_markers(X, schema)
            features, warnings = _from_dense(X, schema, given.source, backend)
            # Only a column that lost digits can need an offset.
            if given.schema is None and (offsets := _offsets(X, warnings, schema, given.source)):
                schema = replace(schema, offsets=offsets)
                features, warnings = _from_dense(X, schema, given.source, backend)
    if given.schema is None and given.categorical:
        schema = replace(schema, categories=_categories(features, schema, given))
    return features, schema, tuple(warnings[column] for column in sorted(warnings))


def _from_frame(
    X: Any, options: ReadOptions, given: FeatureSettings
) -> tuple[Any, Schema, tuple[str, ...]]:
    from stages.ingest.table.reader import read_frame

    if given.schema is not None:
        X = with_empty_parts(X, given.schema.names, given.source)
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


def _without_markers(X: Any, schema: Schema) -> Any:
    if not (markers := markers_of(schema.missing, schema.missing_value)):
        return X
    marked = is_marked(X, markers)
    for feature in encoded_features(schema):
        marked[:, feature] = False
    return _blanked(X, marked)


def _offsets(X: Any, columns: Iterable[int], schema: Schema, source: str) -> dict[int, float]:
    offsets = {}
    for column in sorted(columns):
        close = CloseValues(schema.names[column])
        for start in range(0, len(X), _CHUNK_ROWS):
            close.add(on_host(X[start : start + _CHUNK_ROWS, column]))
        if offset := close.offset(source):
            offsets[column] = offset
    return offsets


def _from_dense(
    X: Any, schema: Schema, source: str, backend: Backend
) -> tuple[Any, dict[int, str]]:
    """The features, and by column any warning of lost digits."""
    if schema.offsets:
        X = X.astype(np.float64)
        for feature, offset in schema.offsets.items():
            X[:, feature] -= offset
    if schema.double_thresholds is not None:
        X = keeping_sides(on_host(X), np.arange(X.shape[1]), schema.double_thresholds)
    features = backend.to_device(X, np.float32)
    warnings: dict[int, str] = {}
    step = max(1, (_CHUNK_CELLS if is_on_gpu(features) else _CHUNK_CELLS >> 8) // X.shape[1])
    for start in range(0, len(X), step):
        rows = slice(start, start + step)
        if (infinite := backend.xp.isinf(features[rows])).any():
            row, column = divmod(int(infinite.argmax()), X.shape[1])
            raise _too_large(source, start + row, schema.names[column])
        if X.dtype != np.float32 and X.dtype.itemsize >= 4:
            damaged = loses_information(X[rows])
            for column in set(damaged.any(axis=0).nonzero()[0].tolist()) - set(warnings):
                row = start + int(damaged[:, column].argmax())
                warnings[column] = _rounding(source, row, schema.names[column], X[row, column])
    return features, warnings


def _from_sparse(X: Any, schema: Schema, source: str) -> tuple[Any, dict[int, str]]:
    if schema.offsets:
        raise UserError(
            f"{source} is sparse, and the model subtracts an offset from "
            f"{quoted(schema.names[min(schema.offsets)])}. Give a dense array or a frame."
        )
    X = (X.get() if type(X).__module__.startswith("cupyx") else X).tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    written = X.data
    if markers := markers_of(schema.missing, schema.missing_value):
        is_plain = ~np.isin(X.indices, encoded_features(schema))
        written = _blanked(written, is_marked(written, markers) & is_plain)
    if schema.double_thresholds is not None:
        written = keeping_sides(written, X.indices, schema.double_thresholds)
    starts, values = X.indptr.astype(np.int64), written.astype(np.float32)

    def cell(entry: Any) -> tuple[str, int, str]:
        row = int(np.searchsorted(starts, entry, side="right")) - 1
        return source, row, schema.names[X.indices[entry]]

    if (infinite := np.isinf(values)).any():
        raise _too_large(*cell(infinite.argmax()))
    damaged = np.flatnonzero(loses_information(written))
    firsts = damaged[np.unique(X.indices[damaged], return_index=True)[1]]
    zero = schema.absent == "zero"
    builder = MatrixBuilder(source, open_backend("cpu", 1), may_be_sparse=True)
    builder.add(SparseRows(starts, X.indices.astype(np.int32, copy=False), values, X.shape, zero))
    features = builder.finish(0, X.shape[1], zero)
    return features, {int(X.indices[at]): _rounding(*cell(at), written[at]) for at in firsts}


def _blanked(values: Any, marked: Any) -> Any:
    """A copy, as the values are the caller's."""
    values = values.astype(np.result_type(values.dtype, np.float32))
    values[marked] = np.nan
    return values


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


def _too_large(source: str, row: int, name: str) -> UserError:
    return UserError(
        f"{source}, row {row}, column {quoted(name)}: the value is infinite or beyond float32's "
        "3.4e38. Use a smaller number, or NaN for missing."
    )


def _rounding(source: str, row: int, name: str, value: Any) -> str:
    return rounding_warning(f"Column {quoted(name)}", float(value), f"{source}, row {row}")
