"""Turns a search's lists into rows, and objects, other lists and Spark vectors into columns."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest.columns.names import SEARCH_NUMBER, USUAL_NAMES, name_key
from stages.ingest.messages import Origin, quoted, refuse_first
from stages.ingest.params import DataParams

_VECTOR_FIELDS = {"type", "size", "indices", "values"}
_USUAL = [key for keys in USUAL_NAMES.values() for key in keys]
_LONGEST_VECTOR = 20_000


class Flattener:
    """The columns are `name.key`, and `name.0`, `name.1`, …"""

    def __init__(
        self, params: DataParams, schema: Schema | None, named: Collection[str] | None
    ) -> None:
        """`named` has the keys of the names asked for. Without it, lists are never rows."""
        self._params, self._schema, self._named = params, schema, named
        self._lengths: dict[str, int | None] = {}

    @property
    def is_unsure(self) -> bool:
        """Whether some list has been null in every row so far."""
        return None in self._lengths.values()

    def __call__(self, frame: pl.DataFrame, origin: Origin) -> tuple[pl.DataFrame, Origin]:
        if not any(dtype.is_nested() for dtype in frame.dtypes):
            return frame, origin
        if self._named is not None and (lead := self._leading_list(frame)) is not None:
            frame, origin = self._rows_of_searches(frame, lead, origin)
        parts = [part for column in frame for part in self._parts(column, origin)]
        # Given a list, Polars would name a column that has none, and so make it a feature.
        if len(columns := {part.name: part for part in parts}) < len(parts):
            raise UserError(f"{origin.source}: a nested field is named like a column. Rename one.")
        return pl.DataFrame(columns), origin

    def _leading_list(self, frame: pl.DataFrame) -> pl.Series | None:
        """The list that shows a row to be a search: the label, the document id or a feature."""
        params, schema = self._params, self._schema or Schema(())
        plain = [params.label, params.doc, *map(schema.roles.get, ("label", "doc")), *schema.names]
        if params.label is None and not schema.names:
            usual = [name for name in frame.columns if name_key(name) in USUAL_NAMES["label"]]
            plain += usual if len(usual) == 1 else []
        keys = {name_key(name) for name in plain if isinstance(name, str)}
        parents = {key.partition(".")[0] for key in keys}
        for column in frame:
            if isinstance(dtype := column.dtype, pl.List | pl.Array) and name_key(column.name) in (
                parents if dtype.inner.is_nested() else keys
            ):
                return column
        return None

    def _is_wanted(self, name: str) -> bool:
        key, features = name_key(name), self._params.features
        if key in {name_key(str(ignored)) for ignored in self._params.ignore}:
            return False
        if any(key in (each, each.partition(".")[0]) for each in (*(self._named or ()), *_USUAL)):
            return True
        return self._schema is None and any(fnmatchcase(name, str(f)) for f in features or "*")

    def _rows_of_searches(
        self, frame: pl.DataFrame, lead: pl.Series, origin: Origin
    ) -> tuple[pl.DataFrame, Origin]:
        """An array, whose length is fixed, describes the whole search unless the label is one."""
        lists = {
            column.name: column.arr.to_list() if column.dtype == pl.Array else column
            for column in frame
            if column.dtype in (pl.List, lead.dtype.base_type())
        }
        sizes = {name: own.list.len() for name, own in lists.items() if self._is_wanted(name)}
        counts = lists[lead.name].list.len()
        for size in sizes.values():
            counts = counts.fill_null(size)
        rows = np.arange(frame.height).repeat(counts.fill_null(0).to_numpy())
        columns, nulls = {}, pl.Series(dtype=pl.Null).clear(len(rows))
        for column in frame:
            if (name := column.name) not in sizes:
                columns[name] = nulls if name in lists else column[rows]
                continue
            if (differs := sizes[name] != counts).any():
                row = differs.arg_true()[0]
                raise UserError(
                    f"{origin(row)}: {quoted(name)} lists {sizes[name][row]} values and "
                    f"{quoted(lead.name)} {counts[row]}. Give each list one for each result, or "
                    "add it to data.ignore. data.sql can make a label from a list of clicked ids."
                )
            # A null in place of a list is missing for each of the search's rows.
            is_given = lists[name].is_not_null()[rows]
            places = (is_given.cast(pl.Int64).cum_sum() - 1).set(~is_given, None)
            columns[name] = lists[name].explode(keep_nulls=False).gather(places)
        return pl.DataFrame(columns | {SEARCH_NUMBER: origin.numbers[rows]}), origin.take(rows)

    def _parts(self, column: pl.Series, origin: Origin) -> Iterator[pl.Series]:
        if isinstance(column.dtype, pl.Array):
            column = column.arr.to_list()
        if column.name in self._params.ignore:
            yield column
        elif _is_vector(column.dtype):
            for index, values in enumerate(self._dense(column, origin)):
                yield pl.Series(f"{column.name}.{index}", values, nan_to_null=True)
        elif isinstance(column.dtype, pl.Struct):
            keys = [key.lower() for key in column.struct.fields]
            if "values" in keys and any(key.endswith("indices") for key in keys):
                raise UserError(
                    f"{origin.source}: {quoted(column.name)} holds indices and values, but not as "
                    "a Spark vector does. Write it as a list, or drop it (data.ignore)."
                )
            for field in column.struct.unnest():
                yield from self._parts(field.alias(f"{column.name}.{field.name}"), origin)
        elif isinstance(column.dtype, pl.List) and column.dtype.inner.is_numeric():
            for index in range(self._length(column.name, column.list.len(), origin)):
                yield column.list.get(index, null_on_oob=True).alias(f"{column.name}.{index}")
        else:
            yield column

    def _length(self, name: str, lengths: pl.Series, origin: Origin) -> int:
        if self._lengths.get(name) is None:
            self._lengths[name] = lengths.first(ignore_nulls=True)  # type: ignore[assignment]
        length = self._lengths[name] or 0
        if (differs := lengths != length).any():
            row = differs.arg_true()[0]
            raise UserError(
                f"{origin(row)}: {quoted(name)} lists {lengths[row]} numbers here and {length} "
                "before. Give all rows the same, with null for a missing one, or drop it "
                "(data.ignore)."
            )
        return length

    def _dense(self, column: pl.Series, origin: Origin) -> np.ndarray:
        """(entries, rows). A sparse vector leaves out zeros, and a null one is missing."""
        name, fields = quoted(column.name), column.struct.unnest()

        def field(key: str, dtype: pl.DataType) -> pl.Series:
            return fields.get_column(key, default=pl.Series([None] * len(column))).cast(dtype)

        def check(wrong: np.ndarray, fault: str, rows: np.ndarray | None = None) -> None:
            refuse_first(
                wrong,
                lambda at: origin(at if rows is None else rows[at]),
                lambda _: f"the vector {name} {fault}. Correct it, or drop it (data.ignore).",
            )

        values, indices = field("values", pl.List(pl.Float64)), field("indices", pl.List(pl.Int64))
        counts, is_sparse = values.list.len(), indices.is_not_null()
        sizes = field("size", pl.Int64()).zip_with(is_sparse, counts.cast(pl.Int64))
        check((is_sparse & sizes.is_null()).to_numpy(), "has indices and no size")
        unequal = is_sparse & indices.list.len().ne_missing(counts)
        check(unequal.to_numpy(), "does not have one value for each index")
        length = self._length(column.name, sizes, origin)
        if not 0 <= length <= _LONGEST_VECTOR:
            raise UserError(
                f"{origin.source}: the vectors in {name} have {length:,} entries, and a table's "
                f"may have {_LONGEST_VECTOR:,}. Write them as LibSVM text, which stays sparse."
            )
        repeats = counts.fill_null(0).to_numpy().astype(np.int64)
        rows = np.arange(len(column)).repeat(repeats)
        places = np.arange(len(rows)) - (repeats.cumsum() - repeats)[rows]
        stated = indices.explode(keep_nulls=False).fill_null(-1)
        places[is_sparse.to_numpy()[rows]] = stated.to_numpy()
        check((places < 0) | (places >= length), f"has an index outside 0 to {length - 1}", rows)
        dense = np.zeros((length, len(column)))
        dense[:, values.is_null().to_numpy()] = np.nan
        dense[places, rows] = values.explode(keep_nulls=False).to_numpy()
        return dense


def _is_vector(dtype: pl.DataType) -> bool:
    """Spark ML's struct of `type`, `size`, `indices` and `values`. Its JSON omits null fields."""
    fields = dtype.to_schema() if isinstance(dtype, pl.Struct) else {}
    is_spark = "indices" in fields or ("type" in fields and fields["type"].is_integer())
    return is_spark and fields.keys() <= _VECTOR_FIELDS and fields.get("values") == pl.List
