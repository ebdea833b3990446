"""Reads a file of scores or a run, and lines it up with the rows that it claims to score."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from stages.analysis.comparison.given_scores import in_grouped_order
from stages.analysis.comparison.result_lists import ResultLists, own_rows
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Dataset, Targets
from stages.ingest import DataParams
from stages.ingest.columns.names import UNNAMED
from stages.ingest.messages import listed, quoted
from stages.ingest.sources.files import DataFile
from stages.ingest.table.listings import Listing, id_text, read_listing
from stages.ingest.table.qrels import read_qrels

# By the number of fields in a line, the places of the query, the document, the rank and the score.
_PLACES: dict[int, tuple[int | None, ...]] = {
    1: (None, None, None, 0),
    3: (0, 1, None, 2),
    4: (0, 1, 2, 3),
}
_PLACES |= dict.fromkeys((5, 6), (0, 2, 3, 4))
_FORMS = (
    "Give a table with a score column, a TREC run (query Q0 document rank score tag), lines of "
    "query, document and rank, or one score a line."
)


@dataclass(frozen=True)
class _File:
    name: str
    lines: pl.DataFrame
    """`score`, and any of `query` and `doc`, in the file's order."""
    is_run: bool
    """Whether it lists a ranker's best results, and so need not score every row."""


def file_results(
    path: Path, name: str, data: Dataset, params: DataParams, backend: Backend
) -> ResultLists:
    targets, rows = data.targets, _ids(data.targets)
    try:
        file = _interpreted(read_listing(DataFile(path)), name, rows, data.schema.roles)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    for role, key in ("query", "data.query"), ("doc", "data.doc"):
        if role in file.lines.columns and role not in rows.columns:
            raise UserError(
                f"{name} has {role} ids, and {targets.source} has none. Name their column with "
                f"{key}, or give the score column alone, in the data's order."
            )
    if "query" not in file.lines.columns:
        scores = _by_position(file, targets)
    elif "doc" not in file.lines.columns:
        fractions = params.valid_fraction, params.test_fraction
        is_part = any([params.splitter, params.filter, params.sql, params.qrels, *fractions])
        scores = _by_query(file, rows, targets.source, is_part)
    else:
        return _by_document(file, rows, targets, params, backend)
    if "doc" not in file.lines.columns and _falls_in_every_query(scores, targets):
        fault = (
            f"{name} is sorted by score within each query. Unless the data's rows are in that "
            "order too, it does not line up: give it a doc_id column, or make it a column "
            "of the data."
        )
        return ResultLists(scores, targets, faults=(fault,))
    return ResultLists(scores, targets)


def _ids(targets: Targets) -> pl.DataFrame:
    """Those that the data has, in grouped order."""
    columns, queries = {}, targets.queries
    if queries is not None and queries.ids is not None:
        columns["query"] = id_text(queries.ids).gather(
            np.arange(len(queries)).repeat(np.diff(queries.starts))
        )
    if targets.doc_ids is not None:
        columns["doc"] = id_text(in_grouped_order(targets.doc_ids, targets, "data.doc"))
    return pl.DataFrame(columns)


def _interpreted(listing: Listing, name: str, rows: pl.DataFrame, roles: dict[str, str]) -> _File:
    columns = listing.columns
    if listing.has_header:
        score, rank = listing.named(["score"]), listing.named(["rank"])
        if score is None and rank is None:
            raise UserError(f"it has no column 'score', only {listed(columns)}. {_FORMS}")
        others = [each for each in listing.cells.frame.columns if each not in (score, rank)]
        ids = _with_unnamed_ids(listing, listing.id_columns(roles), others, rows)
        if rank is not None and None in ids.values():
            raise UserError("it has ranks, and so needs query_id and doc_id columns to line up by.")
    elif len(columns) not in _PLACES or ":" in str(
        listing.cells.frame[0, min(len(columns), 5) - 1]
    ):
        raise UserError(f"it is neither a model nor scores. {_FORMS}")
    else:
        query, doc, rank, score = (
            None if at is None else columns[at] for at in _PLACES[len(columns)]
        )
        ids = {"query": query, "doc": doc}
        if len(columns) in (3, 4) and _counts_up(listing, columns[0], columns[-1]):
            score, rank = None, score
    lines = pl.DataFrame(
        {
            role: listing.ids(column, rows.get_column(role, default=None))
            for role, column in ids.items()
            if column
        }
    )
    values = None if score is None else listing.numbers(score, "score")
    # A run that was made from ranks may give every result one score.
    if values is None or (rank and len(np.unique(values)) == 1):
        values = -listing.numbers(str(rank), "rank")
    is_run = not listing.has_header or rank is not None or listing.is_nested or "q_id" in columns
    return _File(name, pl.DataFrame({**lines.to_dict(), "score": values}), is_run)


def _counts_up(listing: Listing, query: str, column: str) -> bool:
    """Whether the values are ranks, as MS MARCO's are: whole numbers, distinct within a query, and
    mostly from 1. Scores made from ranks are those numbers too, but start with the largest.
    """
    frame = pl.DataFrame({"query": listing.ids(query), "value": listing.numbers(column, "score")})
    value = pl.col("value")
    lists = frame.group_by("query").agg(
        whole=((value % 1 == 0) & (value >= 0) & value.is_unique()).all(),
        starts=value.min() <= 1,
        falls=(value.diff().drop_nulls() < 0).all(),
    )
    return lists["whole"].all() and 2 * lists["starts"].sum() > len(lists) > lists["falls"].sum()


def _with_unnamed_ids(
    listing: Listing, named: dict[str, str | None], others: list[str], rows: pl.DataFrame
) -> dict[str, str | None]:
    """Ids under names of their own are known by their values. Never leaves out a likely one."""
    spare = {name: listing.ids(name) for name in others if name not in named.values()}
    spare = {name: ids for name, ids in spare.items() if _may_be_ids(name, ids, rows)}
    if None not in named.values() or not spare:
        return named
    wanted = [role for role in named if role in rows.columns]
    matches = {}
    for choice in product(*([named[role]] if named[role] else spare for role in wanted)):
        if wanted and len(set(choice)) == len(choice):
            ids = pl.DataFrame(
                {r: listing.ids(str(c), rows[r]) for r, c in zip(wanted, choice, strict=True)}
            )
            matches[choice] = len(rows.select(wanted).join(ids, wanted, "semi"))
    best = [choice for choice, count in matches.items() if count == max(matches.values()) > 0]
    if len(best) == 1 and (len(wanted) == 2 or spare.keys() <= set(best[0])):
        return named | dict(zip(wanted, best[0], strict=True))
    raise UserError(
        f"{listed([*spare])} may hold ids, but they match none of the data's, so its order is not "
        "trusted. Name its id columns query_id and doc_id, and the data's with data.query and "
        "data.doc; or leave out all but the score column."
    )


def _may_be_ids(name: str, values: pl.Series, rows: pl.DataFrame) -> bool:
    """All but a constant, pandas' row numbers, and fractions that are not the data's ids."""
    if name.startswith((UNNAMED, "__index_level_")):
        return not values.equals(pl.int_range(len(values), eager=True).cast(pl.String))
    if values.str.contains(r"^-?\d*[.,]\d+(e-?\d+)?$").any():
        return any(values.is_in(ids.implode()).any() for ids in rows)
    return values.n_unique() > 1


def _by_position(file: _File, targets: Targets) -> np.ndarray:
    scores = in_grouped_order(file.lines["score"].to_numpy(), targets, file.name)
    if "doc" in file.lines.columns and targets.doc_ids is not None:
        theirs, ours = file.lines["doc"], id_text(targets.doc_ids)
        if (wrong := theirs != ours).any():
            row = wrong.arg_true()[0]
            raise UserError(
                f"Row {row + 1:,} is document {quoted(theirs[row])} in {file.name}, and "
                f"{quoted(ours[row])} in {targets.source}. Give the scores in the data's order, "
                "or with a query_id column."
            )
    return scores


def _by_query(file: _File, rows: pl.DataFrame, source: str, is_part: bool) -> np.ndarray:
    """If the data `is_part` of a larger log, the file may cover the rest too."""
    scored, spare = _paired(rows.select("query"), file.lines)
    _refuse_lacking(file, scored, source)
    _refuse_spare(file, spare.join(rows, "query", "semi") if is_part else spare, source)
    return scored["score"].to_numpy()


def _by_document(
    file: _File, rows: pl.DataFrame, targets: Targets, params: DataParams, backend: Backend
) -> ResultLists:
    assert targets.queries is not None
    assert targets.queries.ids is not None
    numbers = id_text(targets.queries.ids).to_frame("query").with_row_index("number")
    lines = file.lines.join(numbers, "query", maintain_order="left")
    lines = lines.sort("number", maintain_order=True)
    scored, spare = _paired(rows, lines)
    if scored["score"].is_null().all():
        raise UserError(
            f"{file.name} has no score for any row of {targets.source}: it starts with "
            f"{_named(file.lines)}, and the data with {_named(rows)}. Write the ids alike."
        )
    _refuse_spare(file, spare.filter(pl.col("repeat") > 0), targets.source)
    faults = []
    if len(absent := numbers.join(lines, "query", "anti", maintain_order="left")):
        faults.append(
            f"{file.name} has no results for {len(absent):,} of the queries, first for "
            f"{_named(absent)}. Give it some, or leave those out with data.filter."
        )
    if params.qrels is not None:
        labels, judged = read_qrels(params, rows).labels_of(lines["query"], lines["doc"])
        docs = np.array(lines["doc"].to_list(), np.dtypes.StringDType())
        own = own_rows(targets, lines["number"].to_numpy(), docs, labels, judged, backend)
        return ResultLists(lines["score"].to_numpy(), own, faults=tuple(faults))
    return _cut_to_rows(file, lines, scored, spare, targets, tuple(faults))


def _cut_to_rows(
    file: _File,
    lines: pl.DataFrame,
    scored: pl.DataFrame,
    spare: pl.DataFrame,
    targets: Targets,
    faults: tuple[str, ...],
) -> ResultLists:
    """Without judgments, only the data's rows have labels. Those that a run lacks come last."""
    notes, depth = [], np.inf
    if len(lacking := scored.filter(pl.col("score").is_null())):
        sizes = lines.group_by("query").len()
        short = sizes.join(lacking, "query", "semi")["len"].to_numpy()
        # A table that was not cut at one depth has lost rows by mistake.
        if not file.is_run and (faults or len(short) < 2 or short.min() < sizes["len"].max()):
            _refuse_lacking(file, scored, targets.source)
        depth = float(short.min(initial=len(lines)))
        notes.append(
            f"{file.name} lacks {len(lacking):,} of the rows, which it is taken to rank last."
        )
    if len(spare):
        ranked = lines.with_columns(rank=pl.col("score").rank("min", descending=True).over("query"))
        above = ranked.join(spare, ["query", "doc"], "semi")["rank"].to_numpy().min() - 1
        depth = min(depth, float(above))
        notes.append(
            f"{len(spare):,} results of {file.name} are not among the rows, and are left out."
        )
    scores = scored["score"].fill_null(-np.inf).to_numpy()
    return ResultLists(scores, targets, tuple(notes), faults, depth)


def _paired(rows: pl.DataFrame, lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows with their scores, and the lines left over. Equal ids pair up in their order."""
    repeat, keys = pl.int_range(pl.len()).over(rows.columns), [*rows.columns, "repeat"]
    rows, lines = (each.with_columns(repeat=repeat) for each in (rows, lines))
    scored = rows.join(lines, keys, "left", maintain_order="left")
    return scored, lines.join(rows, keys, "anti", maintain_order="left")


def _refuse_lacking(file: _File, scored: pl.DataFrame, source: str) -> None:
    if len(lacking := scored.filter(pl.col("score").is_null())):
        raise UserError(
            f"{file.name} has no score for {len(lacking):,} of the rows of {source}, first for "
            f"{_named(lacking)}. Score every row."
        )


def _refuse_spare(file: _File, spare: pl.DataFrame, source: str) -> None:
    if len(spare):
        raise UserError(
            f"{file.name} has {len(spare):,} more scores than {source} has rows for, first for "
            f"{_named(spare)}. Give each row one score."
        )


def _falls_in_every_query(scores: np.ndarray, targets: Targets) -> bool:
    if targets.queries is None:
        return False
    within = ~np.isin(np.arange(1, targets.rows), targets.queries.starts)
    earlier, later = scores[:-1][within], scores[1:][within]
    return bool((earlier >= later).all() and (earlier > later).any())


def _named(rows: pl.DataFrame) -> str:
    first = rows.row(0, named=True)
    return ", ".join(f"{key} {quoted(first[key])}" for key in ("query", "doc") if key in first)
