"""Reads a file of scores, and lines it up with the rows that it claims to score."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from stages.analysis.comparison.given_scores import in_grouped_order
from stages.core.errors import UserError
from stages.core.types import Dataset, Schema, Targets
from stages.ingest import DataParams, open_reader
from stages.ingest.files import DataFile, format_of, text_blocks, text_head
from stages.ingest.gather import join_facts
from stages.ingest.spelling import NUMBER, quoted

if TYPE_CHECKING:
    import polars as pl

# The `data.*` keys describe the data, so they cannot mend this file.
_DATA_ADVICE = re.compile(r"^data\.label: |(?<=\.) [A-Z][^.]*\bdata\.\w.*")
_TREC_FIELDS = 6
_BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class ScoreFile:
    """Each array is in the file's order."""

    name: str
    scores: np.ndarray
    queries: np.ndarray | None = None
    docs: np.ndarray | None = None


def read_scores(path: Path, key: str, data: Dataset, is_part: bool, notes: list[str]) -> np.ndarray:
    """In grouped order. If `data` `is_part` of a larger log, the file may cover the rest too."""
    file, targets = _read(path, f"{key}={path.name}", data.schema), data.targets
    if file.docs is not None and targets.doc_ids is None:
        raise UserError(
            f"{file.name} scores documents by id, and {targets.source} has no document ids. "
            "Name their column with data.doc."
        )
    if file.queries is not None and targets.queries is not None:
        scores = _by_ids(file, targets, is_part)
    else:
        scores = in_grouped_order(file.scores, targets, file.name)
        if file.docs is not None:
            _check_same_docs(file, targets)
    if file.docs is None and _falls_in_every_query(scores, targets):
        notes.append(
            f"Warning: {file.name} is sorted by score within each query. Unless the data's rows "
            "are in that order too, it does not line up: give it a doc_id column."
        )
    return scores


def _falls_in_every_query(scores: np.ndarray, targets: Targets) -> bool:
    if targets.queries is None:
        return False
    within = ~np.isin(np.arange(1, targets.rows), targets.queries.starts)
    earlier, later = scores[:-1][within], scores[1:][within]
    return bool((earlier >= later).all() and (earlier > later).any())


def _read(path: Path, name: str, data: Schema) -> ScoreFile:
    file = DataFile(path)
    try:
        form = format_of(file, DataParams())
        head = text_head(file, "utf-8").decode() if form in ("csv", "libsvm") else ""
    except UserError:
        raise UserError(
            f"{name} is neither a model nor scores. Save scores as Parquet or as UTF-8 text."
        ) from None
    first = head.lstrip().partition("\n")[0].split()
    if len(first) == 1 and NUMBER.fullmatch(first[0]):
        return ScoreFile(name, *_words(file, name, 1, 0))
    if len(first) == _TREC_FIELDS and first[1] in ("Q0", "q0", "0"):
        return ScoreFile(name, *_words(file, name, _TREC_FIELDS, 4, 0, 2))
    if form == "libsvm":
        raise UserError(f"{name} is LibSVM data, not scores. Give one score a line.")
    # Read as a label, the score keeps all of its digits.
    roles = {role: column for role, column in data.roles.items() if role in ("query", "doc")}
    try:
        batches = [
            *open_reader(str(path), DataParams(label="score"), Schema(("score",), roles=roles))
        ]
    except UserError as error:
        fault = _DATA_ADVICE.sub("", str(error))
        raise UserError(
            f"{name}: {fault} Give a table with a number in each row's score."
        ) from None
    facts = (
        join_facts([batch.facts for batch in batches], [*map(len, batches)]) if batches else None
    )
    if facts is None or facts.labels is None:
        raise UserError(f"{name} holds no scores. Give it a score column, with a number a row.")
    return ScoreFile(name, facts.labels, facts.query_ids, facts.doc_ids)


def _words(file: DataFile, name: str, width: int, score: int, *ids: int) -> list[np.ndarray]:
    """The score and the ids at these places of each line of `width` words."""
    import polars as pl

    text = b"".join(block for block, _ in text_blocks(file, "utf-8", _BLOCK_BYTES)).decode()
    lines = pl.Series(text.rstrip().split("\n"))
    words = lines.str.extract_all(r"\S+")
    scores = words.list.get(score, null_on_oob=True).cast(pl.Float64, strict=False)
    if (wrong := (words.list.len() != width) | scores.is_null()).any():
        line = wrong.arg_true()[0]
        form = "one number" if width == 1 else "query Q0 document rank score tag"
        raise UserError(f"{name}, line {line + 1}: write {form}, not {quoted(lines[line])}.")
    return [scores.to_numpy(), *(words.list.get(place).to_numpy() for place in ids)]


def _by_ids(file: ScoreFile, targets: Targets, is_part: bool) -> np.ndarray:
    """Rows with the same ids pair up in the order in which each side has them."""
    import polars as pl

    assert targets.queries is not None
    assert file.queries is not None
    if targets.queries.ids is None:
        raise UserError(
            f"{file.name} has query ids, and {targets.source} only query sizes. "
            "Give it the score column alone, in the data's order."
        )
    ours = {"query": _text(targets.queries.ids.repeat(np.diff(targets.queries.starts)))}
    theirs = {"query": _text(file.queries)}
    if file.docs is not None and targets.doc_ids is not None:
        ours["doc"] = _text(in_grouped_order(targets.doc_ids, targets, "data.doc"))
        theirs["doc"] = _text(file.docs)
    repeat = pl.int_range(pl.len()).over([*ours]).alias("repeat")
    rows, given = pl.DataFrame(ours).with_columns(repeat), pl.DataFrame(theirs).with_columns(repeat)
    joined = rows.join(given.with_row_index("line"), rows.columns, "left", maintain_order="left")
    if len(lacking := joined.filter(pl.col("line").is_null())):
        raise UserError(
            f"{file.name} has no score for {len(lacking):,} of the rows of {targets.source}, "
            f"first for {_named(lacking)}. Score every row."
        )
    spare = given.join(rows, rows.columns, "anti", maintain_order="left")
    if is_part:
        # Without document ids, a spare row within a query would shift the others' scores.
        spare = spare.join(rows, [*ours], "semi", maintain_order="left")
    if len(spare):
        raise UserError(
            f"{file.name} has {len(spare):,} more scores than {targets.source} has rows for, "
            f"first for {_named(spare)}. Give the scores of this data alone."
        )
    return file.scores[joined["line"].to_numpy()]


def _check_same_docs(file: ScoreFile, targets: Targets) -> None:
    assert file.docs is not None
    assert targets.doc_ids is not None
    if (wrong := _text(file.docs) != _text(targets.doc_ids)).any():
        row = wrong.arg_true()[0]
        raise UserError(
            f"Row {row + 1:,} is document {quoted(file.docs[row])} in {file.name}, and "
            f"{quoted(targets.doc_ids[row])} in {targets.source}. Give the scores in the data's "
            "order, or with a query_id column."
        )


def _text(ids: np.ndarray) -> "pl.Series":
    import polars as pl

    return pl.Series(ids if ids.dtype.kind in "iu" else ids.tolist()).cast(pl.String)


def _named(rows: "pl.DataFrame") -> str:
    first = rows.row(0, named=True)
    return ", ".join(f"{key} {quoted(first[key])}" for key in ("query", "doc") if key in first)
