"""Monotone and interaction constraints, as tables by feature."""

from dataclasses import replace

import numpy as np

from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.types import Cuts, Schema
from stages.growth.params import TreeParams


def by_place(params: TreeParams, schema: Schema | None) -> TreeParams:
    """The same constraints, with every feature given by its place from 0."""
    if not params.monotone_constraints and not params.interaction_constraints:
        return params
    names, base = () if schema is None else schema.names, _first_place(params, schema)
    places = {name: place for place, name in enumerate(names)}

    if base and 0 in _numbered(params):
        raise UserError(
            "A constraint is on place 0, but these count from 1, as XGBoost's do where it puts an "
            "empty column before a LibSVM file's first. Leave place 0 out of "
            "tree.monotone_constraints and tree.interaction_constraints, or name the features."
        )

    def place_of(feature: int | str, key: str) -> int:
        if not isinstance(feature, str):
            return feature - base
        if feature not in places:
            hint = suggestion(feature, names) if names else "Give its place."
            raise UserError(f"tree.{key}: there is no feature {feature!r}. {hint}")
        return places[feature]

    monotone = params.monotone_constraints or ()
    if isinstance(monotone, dict):
        given = {place_of(name, "monotone_constraints"): way for name, way in monotone.items()}
        monotone = tuple(given.get(place, 0) for place in range(len(names)))
    else:
        monotone = monotone[base:]
    groups = tuple(
        tuple(place_of(feature, "interaction_constraints") for feature in group)
        for group in params.interaction_constraints
    )
    return replace(
        params, monotone_constraints=monotone, interaction_constraints=groups, constraint_base=0
    )


def _first_place(params: TreeParams, schema: Schema | None) -> int:
    """XGBoost puts an empty column before a LibSVM file's index 1, so places are ambiguous."""
    if params.constraint_base is not None or schema is None or schema.index_base != 1:
        return params.constraint_base or 0
    names, listed, places = schema.names, _listed(params), _numbered(params)
    if len(listed) == len(names) + 1 or len(names) in places:
        return 1
    if not places or not all(0 < place < len(names) for place in places):
        return 0
    key, place = "monotone" if any(listed) else "interaction", places[0]
    raise UserError(
        f"tree.{key}_constraints: the data's LibSVM indices start at 1, so place {place} is "
        f"{names[place - 1]!r} as XGBoost counts, and {names[place]!r} counting from 0. Set "
        "tree.constraint_base=1 for the first, or tree.constraint_base=0 for the second, or "
        "name the features."
    )


def _listed(params: TreeParams) -> tuple[int, ...]:
    return () if isinstance(params.monotone_constraints, dict) else params.directions


def _numbered(params: TreeParams) -> list[int]:
    """The constrained features that are given by place, and not by name."""
    places = [place for place, direction in enumerate(_listed(params)) if direction]
    groups = params.interaction_constraints
    return places + [f for group in groups for f in group if not isinstance(f, str)]


def monotone_directions(params: TreeParams, cuts: Cuts) -> np.ndarray:
    """int32 (features,). `params` has been through `by_place`.

    A relative feature rises with its source, and so has its direction.
    """
    given, features = params.directions, cuts.plain_features
    if len(given) > features:
        raise UserError(
            f"tree.monotone_constraints has {len(given)} entries for {features} features. "
            "Give at most one for each feature, in column order."
        )
    directions = np.zeros(features, np.int32)
    directions[: len(given)] = given
    directions = directions[cuts.sources]
    unordered = np.flatnonzero(cuts.categorical & (directions != 0))
    if len(unordered):
        raise UserError(
            f"tree.monotone_constraints constrains feature {unordered[0]}, whose categories have "
            "no order. Set its entry to 0."
        )
    return directions


def interaction_members(params: TreeParams, cuts: Cuts) -> np.ndarray:
    """bool (groups, features). A relative feature is in the groups of its source."""
    features = cuts.plain_features
    members = np.zeros((len(params.interaction_constraints), features), bool)
    for member, group in zip(members, params.interaction_constraints, strict=True):
        if not all(feature in range(features) for feature in group):
            raise UserError(
                f"tree.interaction_constraints has the group {list(group)}, counting from 0, but "
                f"features are numbered from 0 to {features - 1}."
            )
        member[[*map(int, group)]] = True
    return members[:, cuts.sources]
