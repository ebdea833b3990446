"""How people write numbers, missing values and the names of columns."""

import re
from collections.abc import Collection

from stages.core.types import Schema
from stages.ingest.params import DataParams

NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.I | re.ASCII)
MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "?")
UNNAMED = "Unnamed: "
SEARCH_NUMBER = "(search)"
"""The column that numbers the searches of a table with one row for each."""
USUAL_NAMES = {
    "label": ("label", "relevance", "target"),
    "query": ("qid", "query", "queryid", "group"),
    "doc": ("doc", "docid", "docno", "documentid"),
    "base_margin": ("basemargin", "basemargin.0"),
}


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", name).casefold()


def respelt(own: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The `known` spelling of each of the `own` names that has one with the same key."""
    strange = sorted({*own}.difference(known))
    lacking = {name_key(name): name for name in sorted({*known} - {*own})} if strange else {}
    return {name: lacking.pop(name_key(name)) for name in strange if name_key(name) in lacking}


def stored_missing_words(params: DataParams) -> tuple[str, ...] | None:
    return None if params.missing is None else tuple(map(str, params.missing))


def missing_words(params: DataParams, schema: Schema | None) -> tuple[str, ...]:
    for words in stored_missing_words(params), None if schema is None else schema.missing:
        if words is not None:
            return words
    return MISSING_WORDS


def quoted(text: object) -> str:
    """A cell, short and printable enough for a message."""
    text = str(text)
    return repr(text if len(text) <= 40 else f"{text[:40]}…")


def listed(names: list[str] | tuple[str, ...], most: int = 12) -> str:
    if len(names) <= most:
        return ", ".join(map(quoted, names))
    return f"{listed(names[: most - 1], most)}, …, {quoted(names[-1])} ({len(names):,} in all)"
