"""Finds a data frame's query ids, under the names that the command knows."""

from collections.abc import Sequence
from typing import Any

from stages.core.errors import UserError
from stages.ingest.columns.names import USUAL_NAMES, name_key
from stages.ingest.formats.frames import is_frame
from stages.ingest.messages import listed


def query_columns(X: Any) -> list[str]:
    names = X.columns if is_frame(X) else ()
    return [n for n in names if isinstance(n, str) and name_key(n) in USUAL_NAMES["query"]]


def query_ids_of(X: Any, names: Sequence[str]) -> Any:
    if len(names) > 1 and "qid" not in names:
        raise UserError(f"Each of {listed([*names])} could hold the query ids. Give them as qid.")
    return X["qid" if "qid" in names else names[0]]


def without(X: Any, names: Sequence[str]) -> Any:
    return X[[name for name in X.columns if name not in names]] if names else X
