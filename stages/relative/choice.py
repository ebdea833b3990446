"""The `relative.*` settings, and the stage that finds the features to which they apply."""

from dataclasses import dataclass

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Dataset, RelativeFeature, RelativeForm, Schema
from stages.ingest.columns.names import Names
from stages.relative.batches import whole_queries
from stages.relative.forms import RelativeColumns

_AGREEMENT = "stages.relative.agreement.add_agreement"
_THREADS = 1 << 16


@dataclass(frozen=True)
class RelativeParams:
    enabled: bool = False
    forms: tuple[RelativeForm, ...] = ("z",)
    features: tuple[str, ...] | None = None
    """By name or glob. Unset, those get the forms that agree best with the labels."""
    max_features: int | None = 48
    """How many of those there are at most, since each makes every round take longer."""

    def __post_init__(self) -> None:
        if self.max_features is not None and self.max_features < 1:
            raise UserError(
                f"relative.max_features must be at least 1, or null, not {self.max_features}."
            )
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
    """Each form of each chosen feature. None if no numeric feature varies within a query."""
    if not params.enabled:
        return None
    source, queries = data.targets.source, data.targets.queries
    if queries is None:
        raise UserError(
            f"{source} has no queries, which relative features need. Name the column of query ids "
            "in data.query, or set relative.enabled=false."
        )
    if data.is_sparse:
        raise UserError(
            f"{source} is stored sparse, and relative features need dense rows. "
            "Set relative.enabled=false."
        )
    most = params.max_features if params.features is None else None
    wanted = _wanted(data.schema, params)
    chosen = _telling(data, wanted, most, backend) if wanted else []
    forms = sorted(set(params.forms))
    features = tuple(RelativeFeature(feature, form) for form in forms for feature in chosen)
    return Relative(features, int(np.diff(queries.starts).max())) if features else None


def _wanted(schema: Schema, params: RelativeParams) -> list[int]:
    numeric = {name: f for f, name in enumerate(schema.names) if f not in schema.categories}
    if params.features is None:
        return [*numeric.values()]
    names, wanted = Names(schema.names, "the set of features"), set()
    for pattern in params.features:
        if not (found := numeric.keys() & names.matching(pattern, "relative.features")):
            raise UserError(
                f"relative.features: {pattern!r} holds categories, and only numbers have forms. "
                "Leave it out."
            )
        wanted |= found
    return sorted(numeric[name] for name in wanted)


def _telling(data: Dataset, features: list[int], most: int | None, backend: Backend) -> list[int]:
    """Those that vary within some query and, of too many, those that agree best with the labels.

    Agreement is the correlation within a query, summed over the rows.
    """
    columns = RelativeColumns([RelativeFeature(f, "z") for f in features], 0, backend)
    of_labels = RelativeColumns([RelativeFeature(0, "z")], 0, backend)
    totals, labels = backend.zeros((len(features), 2), np.int64), data.targets.labels
    assert labels is not None
    for places, cells, starts in whole_queries(data, len(features), backend):
        scaled = columns.of(cells, starts), of_labels.of(labels[places].reshape(-1, 1), starts)
        stripes = min(len(cells), _THREADS // len(features) + 1)
        grid = backend.cover(stripes * len(features), cost=len(cells) // stripes)
        backend.run(_AGREEMENT, grid, totals, *scaled, len(cells), len(features), stripes)
    agreement, varying = backend.to_host(totals).T
    best_first = np.argsort(-np.abs(agreement), kind="stable")
    return sorted(features[place] for place in best_first[varying[best_first] > 0][:most])
