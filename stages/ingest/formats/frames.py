"""The tables that Python hands over, as pandas or Polars frames that keep their columns' names."""

import sys
from collections.abc import Collection, Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any
from uuid import UUID

import numpy as np

from stages.core.errors import UserError
from stages.ingest.columns.names import USUAL_NAMES, name_key, repeated
from stages.ingest.messages import quoted

if TYPE_CHECKING:
    import polars as pl

_NOT_CONVERTED = TypeError, ValueError, NotImplementedError, OverflowError


def is_frame(value: Any) -> bool:
    """Of pandas or Polars. Neither is imported, as a value of theirs would have done that."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    kinds = [getattr(pandas, "DataFrame", ())]
    kinds += [getattr(polars, name, ()) for name in ("DataFrame", "LazyFrame")]
    return isinstance(value, tuple(kinds))


def as_frame(value: Any, source: str = "X") -> Any:
    """A frame for any other table with named columns, such as Arrow's. The rest is left alone."""
    is_array = isinstance(value, np.ndarray)
    if is_array and value.dtype.names is None:
        return value
    if is_frame(value):
        if hasattr(value, "iloc") and value.columns.nlevels > 1:
            return value.set_axis([*map(_flat_name, value.columns)], axis="columns")
        return value
    names = value.dtype.names if is_array else getattr(value, "column_names", None)
    is_stream = hasattr(value, "__arrow_c_stream__") and (
        hasattr(value, "schema") or hasattr(value, "columns")
    )
    if not (names or is_stream or hasattr(value, "columns")):
        return value
    _check_distinct(names or (), source)
    import polars as pl

    try:
        if is_array:
            return pl.DataFrame({name: np.ascontiguousarray(value[name]) for name in names or ()})
        if is_stream:
            return _without_pandas_index(pl.DataFrame(value), value)
        import pandas

        if hasattr(value, "to_pandas"):
            return value.to_pandas()
        return pandas.DataFrame(np.asarray(value), columns=list(value.columns)).infer_objects()
    except (TypeError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as e:
        raise UserError(f"{source} cannot be read as a table ({e}). Give a data frame.") from None


def rows_by_name(value: Any, names: Collection[str]) -> Any:
    """A frame for a list of pandas rows whose labels hold `names`. The rest is left alone."""
    row = getattr(sys.modules.get("pandas"), "Series", ())
    if isinstance(value, list | tuple) and value and all(isinstance(item, row) for item in value):
        frame = sys.modules["pandas"].DataFrame(value).infer_objects()
        return frame if len(names) and {*names} <= {*frame.columns} else value
    return value


def as_polars(table: Any, source: str) -> "pl.LazyFrame":
    import polars as pl

    table = as_frame(table, source)
    if isinstance(table, pl.DataFrame) and pl.Object in table.dtypes:
        texts = (_as_text(c.name, c, c.is_null()) for c in table if c.dtype == pl.Object)
        table = table.with_columns(texts)
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy()
    if not is_frame(table):
        raise UserError(f"{source} is a {type(table).__name__}. Give a table with named columns.")
    _check_distinct([str(name) for name in table.columns], source)
    return pl.LazyFrame({str(name): _converted(own, source) for name, own in table.items()})


def plain_objects(values: Any) -> Any:
    """An array of objects with NaN for each null, and as numbers if it holds nothing else.

    That is what a frame with pandas' NA or with decimals gives. Any other value is left alone.
    """
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "O"):
        return values
    cells = values.ravel().tolist()
    cells = [np.nan if cell is None or type(cell).__name__ == "NAType" else cell for cell in cells]
    if not all(isinstance(cell, Real | Decimal | np.bool_) for cell in cells):
        return np.fromiter(cells, object).reshape(values.shape)
    is_whole = all(isinstance(cell, Integral) for cell in cells)
    return np.array(cells, None if is_whole else np.float64).reshape(values.shape)


def bytes_as_text(values: list[Any]) -> list[str | None]:
    """As a table's column of them would be read."""
    import polars as pl

    from stages.ingest.columns.cells import as_written

    return as_written(pl.Series(values, dtype=pl.Binary, strict=False)).to_list()


def parts_by_column(names: Iterable[str]) -> dict[str, list[str]]:
    """The lists and structs that features such as `vector.0` or `item.price` may be parts of."""
    parts: dict[str, list[str]] = {}
    for name in names:
        for end in (at for at, letter in enumerate(name) if at and letter == "."):
            parts.setdefault(name[:end], []).append(name)
    return parts


def with_empty_parts(frame: Any, features: Collection[str], source: str) -> Any:
    """A list or struct that is null in every row shows no parts, so they are added as nulls."""
    import polars as pl

    if not (parts := parts_by_column(features)) or isinstance(frame, pl.LazyFrame):
        return frame
    columns = {*frame.columns}
    wholes = sorted(columns & parts.keys() - {*features})
    empty = [name for name in wholes if not frame[name].count()]
    if not (absent := {part for name in empty for part in parts[name]} - columns):
        return frame
    nulls = (pl.lit(None).alias(name) for name in sorted(absent))
    return as_polars(frame, source).with_columns(nulls).drop(empty)


def concatenate_frames(tables: list[Any], source: str) -> "pl.DataFrame":
    import polars as pl

    frames = [as_polars(table, source).collect() for table in tables]
    if any(set(frame.columns) != set(frames[0].columns) for frame in frames):
        raise ValueError("their names differ")
    return pl.concat(frames, how="diagonal_relaxed")


def _flat_name(levels: tuple[Any, ...]) -> str:
    """A column that has a role, such as ("qid", "") or ("ids", "qid"), goes by its usual name."""
    *outer, last = [str(level) for level in levels if level != ""] or [""]
    usual = ("qid", "queryid") if outer else chain(*USUAL_NAMES.values())
    return last if name_key(last) in usual else str(levels)


def _check_distinct(names: Any, source: str) -> None:
    if (twice := repeated(names)) is not None:
        raise UserError(f"{source} has more than one column named {quoted(twice)}. Rename one.")


def _without_pandas_index(frame: "pl.DataFrame", table: Any) -> "pl.DataFrame":
    """Arrow makes columns of a frame's index, which was no feature in the frame."""
    about = getattr(getattr(table, "schema", None), "pandas_metadata", None) or {}
    index = [name for name in about.get("index_columns", ()) if isinstance(name, str)]
    dropped = {name for name in index if name_key(name) not in USUAL_NAMES["query"]}
    return frame[[name for name in frame.columns if name not in dropped]] if dropped else frame


def _converted(column: Any, source: str) -> "pl.Series":
    import polars as pl

    name, dtype = str(column.name), column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        native = dtype.newbyteorder("=") if dtype.itemsize <= 8 else np.float64
        return pl.Series(name, np.asarray(column.values, native), nan_to_null=True)
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    elif type(dtype).__name__ == "PeriodDtype":
        column = column.dt.to_timestamp()
    if not _needs_text(column):
        try:
            return pl.Series(name, pl.from_pandas(column))
        except (*_NOT_CONVERTED, pl.exceptions.PolarsError):
            if getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None) is not None:
                # Polars knows no zone such as +05:30.
                return pl.Series(name, pl.from_pandas(column.dt.tz_convert("UTC")))
            if dtype.kind != "O":
                raise UserError(
                    f"{source}: column {quoted(name)} holds {dtype}, which is not a number, date "
                    "or text. Convert or drop it."
                ) from None
    return _as_text(name, column.astype(object), column.isna())


def _needs_text(column: Any) -> bool:
    """Whether Polars would hold the pandas column as a type that means nothing to it, or alter it.

    Arrow takes a number among times for microseconds, and cuts a time among dates to its day.
    """
    if (dtype := column.dtype) != np.dtype(object):
        kind = getattr(getattr(dtype, "categories", None), "dtype", dtype)
        return type(kind).__name__ in ("IntervalDtype", "PeriodDtype", "SparseDtype")
    kinds = set(map(type, column.dropna().tolist()))
    has_times = any(issubclass(kind, date | time | timedelta | np.datetime64) for kind in kinds)
    return UUID in kinds or (has_times and len(kinds) > 1)


def _as_text(name: str, cells: Iterable[Any], nulls: Iterable[bool]) -> "pl.Series":
    """Its cells are then judged as a file's would be."""
    import polars as pl

    texts = [None if is_null else str(cell) for cell, is_null in zip(cells, nulls, strict=True)]
    return pl.Series(name, texts, pl.String)
