"""The `relative.*` settings, and the stage that finds the features to which they apply."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.types import Dataset, RelativeFeature, RelativeForm, Schema, SparseRows
from stages.relative.batches import whole_queries
from stages.relative.forms import RelativeColumns


@dataclass(frozen=True)
class RelativeParams:
    enabled: bool = False
    forms: tuple[RelativeForm, ...] = ("z",)
    features: tuple[str, ...] | None = None
    """By name or glob, those that get relative forms, if not all that are numbers."""

    def __post_init__(self) -> None:
        for key in ("forms", "features"):
            if getattr(self, key) == ():
                raise UserError(
                    f"relative.{key} is empty. Name some, or set relative.enabled=false."
                )


@dataclass(frozen=True)
class Relative:
    features: tuple[RelativeFeature, ...]
    longest_query: int


def choose_relative(data: Dataset, params: RelativeParams, backend: Backend) -> Relative | None:
    """Each form of each numeric feature that varies within some query. None if there is none."""
    if not params.enabled:
        return None
    source, cells, queries = data.targets.source, data.features, data.targets.queries
    if queries is None:
        raise UserError(
            f"{source} has no queries, which relative features need. Name the column of query ids "
            "in data.query, or set relative.enabled=false."
        )
    if isinstance(cells, SparseRows) or getattr(cells, "sparse", False):
        raise UserError(
            f"{source} is stored sparse, and relative features need dense rows. "
            "Set relative.enabled=false."
        )
    varying = _varying(data, _wanted(data.schema, params), backend)
    forms = sorted(set(params.forms))
    features = tuple(RelativeFeature(feature, form) for form in forms for feature in varying)
    return Relative(features, int(np.diff(queries.starts).max())) if features else None


def _wanted(schema: Schema, params: RelativeParams) -> list[int]:
    numeric = {name: f for f, name in enumerate(schema.names) if f not in schema.categories}
    if params.features is None:
        return [*numeric.values()]
    wanted = set()
    for pattern in params.features:
        names = [pattern] if pattern in numeric else [n for n in numeric if fnmatchcase(n, pattern)]
        if not names:
            raise UserError(
                f"relative.features: there is no numeric feature {pattern!r}. "
                + suggestion(pattern, numeric)
            )
        wanted |= {numeric[name] for name in names}
    return sorted(wanted)


def _varying(data: Dataset, features: list[int], backend: Backend) -> list[int]:
    """Where a feature varies, the least of its values is scaled to 0."""
    constant = features
    for _, cells, starts in whole_queries(data, len(features), backend):
        if not constant:
            break
        columns = RelativeColumns([RelativeFeature(f, "minmax") for f in constant], 0, backend)
        varies = backend.to_host((columns.of(cells, starts).view(np.int32) == 0).any(axis=0))
        constant = np.array(constant)[~varies].tolist()
    return sorted({*features} - {*constant})
