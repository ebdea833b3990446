"""Chooses a log's rows: by `data.filter`, and for a split by `data.split` or `data.time`.

One pass over the columns concerned settles every row, so that neither batches nor files have a say.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.cells import MICROSECONDS_A_DAY, Cells, column_of
from stages.ingest.columns.names import Names
from stages.ingest.messages import changed_error, listed, quoted
from stages.ingest.params import PARTS, DataParams
from stages.ingest.table.sql_rewrite import Amender, explained
from stages.ingest.table.sql_text import text_of, tokens_of
from stages.ingest.table.table import Table
from stages.ingest.table.typed import Spool, lazy_frame, readings_asked_by, time_of

_PART_OF_WORD = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("valid", "validation", "vali", "val", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}
_BACK = re.compile(r"-(\d+(?:\.\d+)?) ?(s|min|h|d|w)")
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
# Seconds since 1970 in 1990 and 2100. A narrow span, so that few other numbers pass for times.
_EPOCHS = 631_152_000, 4_102_444_800
_REMEDY = "Write an SQL condition such as country = 'DE' AND price > 5, with text in single quotes."


def filter_columns(params: DataParams) -> list[str]:
    if params.filter is None:
        return []
    with explained(f"data.filter: {params.filter}", _REMEDY):
        # Without the brackets, Polars would take a stray last word for an alias.
        condition = pl.sql_expr(text_of([tokens_of(params.filter)]))
    return list(dict.fromkeys(condition.meta.root_names()))


def select_rows(
    table: Table, params: DataParams, column: str | None, query: str | None
) -> tuple[dict[str, np.ndarray], str | None]:
    """By file, each row's place in `PARTS` or -1 if it is left out; and any warning.

    `column` gives each row's split or time. Without it, every row that is kept has the place 0.
    """
    names = Names(table.names, str(table))
    filtered = {name: names.require(name, "data.filter") for name in filter_columns(params)}
    query = query if column and params.time is not None and query not in table.numbered else None
    marking, sizes, held = [*{*filter(None, (column, query))}], Counter[str](), deque[Cells]()

    def batches() -> Iterator[Cells]:
        for cells in table.batches({*filtered.values(), *marking}):
            for name, size in cells.origin.sizes():
                sizes[name] += size
            held.extend([replace(cells, frame=cells.frame[marking])] if column and filtered else [])
            yield cells

    def kept_rows() -> Iterator[Cells]:
        for mask in np.split(kept, np.cumsum([*map(len, held)]))[:-1]:
            if len(cells := held.popleft().where(mask)):
                yield cells

    if params.filter is None:
        parts, warning = _parts(batches(), str(column), query, params)
    else:
        kept = _filtered(table, batches(), filtered, params)
        parts, warning = kept.astype(np.int8) - 1, None
        if column:
            parts[kept], warning = _parts(kept_rows(), column, query, params)
    ends = np.cumsum(list(sizes.values()), dtype=np.int64)
    return dict(zip(sizes, np.split(parts, ends), strict=False)), warning


def with_masks(
    batches: Iterable[Cells], chosen: Mapping[str, np.ndarray]
) -> Iterator[tuple[Cells, np.ndarray]]:
    """Each batch that has chosen rows, with its part of the files' masks."""
    left = dict(chosen)
    for cells in batches:
        masks = []
        for name, size in cells.origin.sizes():
            mask, left[name] = np.split(left.get(name, np.zeros(0, bool)), [size])
            if len(mask) < size:
                raise changed_error(name)
            masks.append(mask)
        if (mask := np.concatenate(masks)).any():
            yield cells, mask


def _filtered(
    table: Table, batches: Iterator[Cells], columns: Mapping[str, str], params: DataParams
) -> np.ndarray:
    with explained(f"data.filter: {params.filter}", _REMEDY):
        tokens, spool = [tokens_of(params.filter or "")], Spool(params)
        log = lazy_frame(table, batches, columns, readings_asked_by(tokens), spool)
        if not (rows := log.select(pl.len()).collect().item()) and columns:
            return np.zeros(0, bool)
        Amender(lambda value: log.select(pl.sql_expr(value))).amend(tokens)
        holds = log.select(pl.sql_expr(text_of(tokens))).collect().to_series()
        if holds.dtype not in (pl.Boolean, pl.Null) or not columns or len(holds) != rows:
            raise pl.exceptions.SchemaError("it is not true or false of each row")
        return holds.cast(pl.Boolean).fill_null(False).to_numpy()


def _parts(
    batches: Iterable[Cells], column: str, query: str | None, params: DataParams
) -> tuple[np.ndarray, str | None]:
    """Each row's place in `PARTS`, and any warning."""
    starts, kind = _starts(params), "split" if params.split is not None else None
    wants_times = any(own != "number" for own, _ in starts.values())
    marks, ids = [], []
    for cells in batches:
        own, rows = cells.distinct(column)
        kind = kind or ("date" if own.numbers(column)[1][0] else "number")
        if kind == "date" and not wants_times and not own.days(column)[1][0]:
            raise UserError(
                f"data.{PARTS[max(starts)]}_from is a number, but {quoted(column)} holds times. "
                "Write a time such as 2024-01-31, or a span back such as -7d."
            )
        marks.append(_marks(own, column, kind)[rows])
        if query and cells.column(query).dtype != pl.Int64:
            own, rows = cells.distinct(query)
            ids.append(own.literal.keys(query)[rows].to_frame("query"))
        elif query:
            ids.append(cells.column(query).to_frame("query"))
    if not marks:
        return np.zeros(0, np.int8), None
    values = np.concatenate(marks)
    marks.clear()
    if wants_times and kind == "number":
        values = _as_times(values, column, PARTS[max(starts)])
    parts = _by_time(values, starts) if starts else _as_marked(values, params)
    return _whole_queries(pl.concat(ids, how="vertical_relaxed"), parts) if ids else (parts, None)


def _marks(cells: Cells, column: str, kind: str) -> np.ndarray:
    """Each row's `split` or `number`, or its `date` in microseconds."""
    if kind == "split":
        words = cells.text(column).str.to_lowercase()
        values = words.replace_strict(
            _PART_OF_WORD, default=None, return_dtype=pl.Float64
        ).to_numpy()
    else:
        values = cells.required(column, kind)
    if (lacking := np.isnan(values)).any():
        cell = cells.text(column)[row := int(lacking.argmax())] or ""
        fault = f"{quoted(cell)} is not train, valid or test. Correct it"
        fault = fault if kind == "split" else "the time is missing. Give the row one"
        raise UserError(f"{cells.place(column, row)}: {fault}, or leave it out (data.filter).")
    return (values * MICROSECONDS_A_DAY).round() if kind == "date" else values


def _as_marked(parts: np.ndarray, params: DataParams) -> np.ndarray:
    for number, part in enumerate(PARTS):
        if getattr(params, f"{part}_fraction", 0) and number in parts:
            raise UserError(f"Unset data.{part}_fraction: data.split marks {part} rows.")
    return parts.astype(np.int8)


def _starts(params: DataParams) -> dict[int, tuple[str, float]]:
    """Where each later part begins: at a number, at a time, or some time back from the latest."""
    starts = {}
    for index, part in enumerate(PARTS):
        if (written := getattr(params, f"{part}_from", None)) is None:
            continue
        if back := _BACK.fullmatch(str(written)):
            starts[index] = "back", -float(back[1]) * _SECONDS[back[2]] * 1e6
        elif (number := column_of([str(written)]).numbers("")[0][0]) is not None:
            starts[index] = "number", number
        elif (time := time_of(str(written))) is not None:
            starts[index] = "time", time
        else:
            raise UserError(
                f"data.{part}_from must be a number, or a time such as 2024-01-31 or "
                "2024-01-31T12:00, or a span back in s, min, h, d or w such as -7d, "
                f"not {written!r}."
            )
    return starts


def _by_time(times: np.ndarray, starts: dict[int, tuple[str, float]]) -> np.ndarray:
    edges = [start + times.max() * (kind == "back") for kind, start in starts.values()]
    if len({kind == "number" for kind, _ in starts.values()}) > 1 or edges != sorted({*edges}):
        raise UserError("data.valid_from must come before data.test_from, and be of its kind.")
    return np.array([0, *starts], np.int8)[np.searchsorted(edges, times, side="right")]


def _as_times(numbers: np.ndarray, column: str, part: str) -> np.ndarray:
    """Microseconds, for days such as 20240131, or a count since 1970 in s, ms, µs or ns."""
    low, high = numbers.min(), numbers.max()
    if 19_000_000 < low <= high < 21_000_000:
        days = pl.Series(numbers).cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        if not days.has_nulls():
            return days.dt.epoch("us").to_numpy()
    ends = pl.Series([f"{low:.0f}00", f"{high:.0f}00"]).str.to_datetime("%Y%m%d%H%M", strict=False)
    for unit in () if ends.dt.year().is_between(1990, 2100).sum() == 2 else (1, 1e3, 1e6, 1e9):
        if _EPOCHS[0] <= low / unit and high / unit <= _EPOCHS[1]:
            return numbers * (1e6 / unit) if unit <= 1e6 else numbers / 1e3
    raise UserError(
        f"data.{part}_from is a time, but {quoted(column)} holds numbers from {low:.15g} to "
        f"{high:.15g}, which are not days such as 20240131 or a count since 1970. Give a number."
    )


def _whole_queries(queries: pl.DataFrame, parts: np.ndarray) -> tuple[np.ndarray, str | None]:
    """A query goes where its last row does, so that nothing later is trained on."""
    log = queries.with_columns(part=parts)
    last = (
        pl.when(pl.col("query").is_not_null()).then(pl.max("part").over("query")).otherwise("part")
    )
    whole = log.select(last).to_series().to_numpy()
    moved = log["query"].filter(whole != parts).unique().cast(pl.String).sort().to_list()
    warning = (
        f"{len(moved):,} queries have rows on both sides of a time split ({listed(moved, 4)}). "
        "Each is kept whole, in the later split."
    )
    return whole, warning if moved else None
