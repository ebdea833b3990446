"""Small tables beside the data, read whole: a ranker's results, and judgments.

They come as tables, as TREC's lines of words, or as the JSON of ranx and pytrec_eval.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.cells import Cells
from stages.ingest.columns.missing import NUMBER
from stages.ingest.columns.names import UNNAMED, name_key
from stages.ingest.formats.text import format_of, text_blocks, text_head
from stages.ingest.matrix.reader import ReadOptions
from stages.ingest.messages import Origin, quoted
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile
from stages.ingest.table.table import Table

# In order of preference: PyTerrier's docid is its index's own number, and its query the text.
ID_NAMES = {
    "query": ("qid", "queryid", "topicid", "topic", "query", "group"),
    "doc": ("docno", "docid", "documentid", "corpusid", "pid", "passageid", "doc", "document"),
}
_BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class Listing:
    cells: Cells
    has_header: bool
    is_nested: bool = False
    """Whether it was JSON by query and document."""

    @property
    def columns(self) -> list[str]:
        return [name for name in self.cells.frame.columns if not name.startswith(UNNAMED)]

    def named(self, keys: Sequence[str]) -> str | None:
        """The column with the first of these names that any has, however it is spelt."""
        by_key = {name_key(name): name for name in self.columns if self.has_header}
        return next((by_key[key] for key in map(name_key, keys) if key in by_key), None)

    def id_columns(self, roles: Mapping[str, str]) -> dict[str, str | None]:
        """By `query` and `doc`: the column named as in the data, or else as is usual."""
        own = {role: [roles[role]] if role in roles else [] for role in ID_NAMES}
        return {role: self.named([*own[role], *usual]) for role, usual in ID_NAMES.items()}

    def ids(self, column: str, like: pl.Series | None = None) -> pl.Series:
        """If the data's ids, `like`, are all plain numbers, 007 here is its 7."""
        ids = self.cells.keys(column).fill_null("")
        are_plain = like is not None and like.str.contains(r"^(0|[1-9][0-9]*)$").all()
        return ids.str.replace(r"^0+([0-9]+)$", "$1") if are_plain else ids

    def numbers(self, column: str, what: str) -> np.ndarray:
        values, _ = self.cells.numbers(column)
        if (wrong := values.fill_nan(None).is_null()).any():
            row = wrong.arg_true()[0]
            cell = self.cells.frame[column][row]
            fault = "is missing" if cell in (None, "") else f"{quoted(cell)} is not a number"
            raise UserError(f"{self.cells.origin(row)}: the {what} {fault}. Give each row one.")
        return values.to_numpy()


def id_text(ids: np.ndarray) -> pl.Series:
    """The data's ids as `Listing.ids` spells them."""
    text = pl.Series(ids if ids.dtype.kind in "iu" else ids.tolist()).cast(pl.String)
    return text.str.replace(r"^(-?\d+)\.0$", "$1")


def read_listing(file: DataFile) -> Listing:
    params = DataParams()
    form = format_of(file, params)
    if form in ("parquet", "arrow"):
        return _of_table(file, form)
    if form == "npz":
        raise UserError(f"{file} has no ids. Save it as Parquet or as text.")
    first = text_head(file, params.encoding).decode().lstrip().partition("\n")[0]
    if not first:
        raise UserError(f"{file} is empty.")
    if first.startswith("{"):
        return _of_nested_json(file) or _of_table(file, "jsonl")
    words = first.split()
    if any(map(NUMBER.fullmatch, words)):
        return _of_words(file, len(words))
    return _of_table(file, "csv")


def _of_table(file: DataFile, form: str) -> Listing:
    known = {key for keys in ID_NAMES.values() for key in keys} | {"score", "rank", "label"}
    table = Table([file], ReadOptions(DataParams(format=form)), header_words=known)
    if not (parts := list(table.batches(table.names))):
        raise UserError(f"{table} has no rows.")
    frame = pl.concat([cells.frame[list(table.names)] for cells in parts], how="diagonal_relaxed")
    cells = Cells(frame, Origin.joined([cells.origin for cells in parts]), (), parts[0].decimal)
    return Listing(cells, table.first.has_header)


def _text(file: DataFile) -> str:
    return b"".join(block for block, _ in text_blocks(file, "utf-8", _BLOCK_BYTES)).decode()


def _of_words(file: DataFile, width: int) -> Listing:
    """Lines of words. Past the fifth, a TREC run's lines hold only remarks."""
    lines = pl.Series(_text(file).split("\n"))
    words = lines.str.extract_all(r"\S+")
    numbers = (words.list.len() > 0).arg_true()
    words, origin = words.gather(numbers), Origin(str(file), numbers.to_numpy() + 1)
    width, lengths = min(width, 6), words.list.len().clip(upper_bound=6)
    if (wrong := lengths != width).any():
        row = wrong.arg_true()[0]
        raise UserError(
            f"{origin(row)}: {quoted(lines[numbers[row]])} has {lengths[row]} fields, and the "
            f"first line {width}. Give every line the same."
        )
    columns = {f"column_{place}": words.list.get(place) for place in range(width)}
    return Listing(Cells(pl.DataFrame(columns), origin, (), "."), False)


def _of_nested_json(file: DataFile) -> Listing | None:
    """{query: {document: value}}. None for any other text."""
    try:
        entries = [
            (query, doc, str(value))
            for query, values in json.loads(_text(file)).items()
            for doc, value in values.items()
        ]
    except (ValueError, AttributeError):
        return None
    frame = pl.DataFrame(entries, dict.fromkeys(("qid", "docno", "score"), pl.String), orient="row")
    origin = Origin(str(file), np.arange(len(entries)) + 1, "entry")
    return Listing(Cells(frame, origin, (), "."), True, True) if entries else None
