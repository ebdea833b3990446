"""The queries of rows in memory: as given, or in a frame's column that the command would find."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Model, Queries, Targets
from stages.ingest import from_arrays
from stages.ingest.columns.names import SEARCH_NUMBER, USUAL_NAMES, Names, name_key
from stages.ingest.formats.frames import as_frame, is_frame, rows_by_name
from stages.ingest.messages import listed, quoted
from stages.model.loaded.wording import in_arguments, warn

NEEDS_QUERIES = "The model sets each row against the others of its query"
# NumPy takes longer to start grouping so few ids than Python takes to look at each.
_FEW_ROWS = 2048


def query_columns(X: Any) -> list[str]:
    names = X.columns if is_frame(X) else ()
    return [n for n in names if isinstance(n, str) and name_key(n) in USUAL_NAMES["query"]]


def query_ids_of(X: Any, names: Sequence[str]) -> Any:
    if len(names) > 1 and "qid" not in names:
        raise UserError(f"Each of {listed([*names])} could hold the query ids. Give them as qid.")
    return X["qid" if "qid" in names else names[0]]


def without(X: Any, names: Sequence[str]) -> Any:
    return X[[name for name in X.columns if name not in names]] if names else X


def own_ids(X: Any, models: Sequence[Model]) -> Any:
    """The column whose queries a model with relative features trained on, or else one with a
    usual name that is no feature. None if there is none.
    """
    if not is_frame(X):
        return None
    stored = [model.schema.roles.get("query") for model in models if model.relative]
    for name in filter(None, stored):
        found = name if name in X.columns else Names(map(str, X.columns), "X").find(name)
        if found in X.columns:
            return X[found]
    features = {name for model in models for name in model.schema.names}
    # Trying every column's name would take longer than scoring a list.
    if "qid" in X.columns and "qid" not in features:
        return X["qid"]
    names = [name for name in query_columns(X) if name not in features]
    return query_ids_of(X, names) if names else None


def with_queries(model: Model, X: Any, qid: Any, group: Any) -> tuple[Any, Any]:
    """`X` and `qid`, which is the frame's own if the model needs queries and is given none."""
    if not model.relative or qid is not None or group is not None:
        return X, qid
    X = as_frame(rows_by_name(X, model.schema.names))
    # Collected once, since a lazy frame may give its rows in another order each time.
    X = X.collect() if is_frame(X) and type(X).__name__ == "LazyFrame" else X
    if (qid := own_ids(X, [model])) is None:
        raise UserError(
            f"{NEEDS_QUERIES}, and got no queries. Give qid=… with an id for each row, a data "
            f"frame with the column {quoted(id_columns(model)[0])}, or group=[len(X)] for one list."
        )
    return X, qid


def id_columns(model: Model) -> list[str]:
    """The names under which callers are told to give the ids: training's, and a usual one."""
    stored, features = model.schema.roles.get("query"), model.schema.names
    usual = next((name for name in ("qid", "query_id") if name not in features), "QID")
    return [stored, usual] if stored and stored not in (usual, SEARCH_NUMBER) else [usual]


def targets_of(rows: int, qid: Any, group: Any, base_margin: Any, backend: Backend) -> Targets:
    """With queries only if they are given, and then in grouped order."""
    if base_margin is None and qid is None and group is None:
        return _bare_targets(rows, False)
    if base_margin is None and _is_plainly_one_list(rows, qid, group):
        return _bare_targets(rows, True)
    facts = {"qid": qid, "group": group, "base_margin": base_margin}
    given = from_arrays(np.zeros((rows, 1), np.float32), backend=backend, source="X", **facts)
    for warning in given.warnings:
        warn(in_arguments(warning))
    return replace(given.targets, queries=None) if qid is group is None else given.targets


@lru_cache(_FEW_ROWS)
def _bare_targets(rows: int, is_list: bool) -> Targets:
    """Kept, since making one takes a good part of the time that a row does."""
    queries = Queries(np.array([0, rows], np.int64)) if is_list else None
    return Targets(rows, None, queries, source="X")


def _is_plainly_one_list(rows: int, qid: Any, group: Any) -> bool:
    if qid is None:
        return type(group) is list and [*map(type, group)] == [int] and group == [rows]
    with suppress(TypeError, AttributeError):  # such as a scalar, or a column of lists
        if group is None and len(qid) == rows <= _FEW_ROWS:
            listing = getattr(qid, "tolist", None)
            ids = qid if type(qid) is list else listing() if listing else qid.to_list()
            first, *others = set(ids)
            return not others and type(first) in (int, str) and first != ""
    return False
