"""Monotone and interaction constraints, as tables by feature."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.types import Cuts
from stages.growth.params import TreeParams

_PLACES = "Places count from 0 at the first feature, even where its LibSVM index is 1."


def by_place(params: TreeParams, names: Sequence[str]) -> TreeParams:
    """The same constraints, with each feature's place where its name was."""
    if not params.monotone_constraints and not params.interaction_constraints:
        return params
    places = {name: place for place, name in enumerate(names)}

    def place_of(feature: int | str, key: str) -> int:
        if isinstance(feature, str) and feature not in places:
            hint = suggestion(feature, names) if names else "Give its place."
            raise UserError(f"tree.{key}: there is no feature {feature!r}. {hint}")
        return places[feature] if isinstance(feature, str) else feature

    monotone = params.monotone_constraints
    if isinstance(monotone, dict):
        given = {place_of(name, "monotone_constraints"): way for name, way in monotone.items()}
        monotone = tuple(given.get(place, 0) for place in range(len(names)))
    groups = tuple(
        tuple(place_of(feature, "interaction_constraints") for feature in group)
        for group in params.interaction_constraints
    )
    return replace(params, monotone_constraints=monotone, interaction_constraints=groups)


def monotone_directions(params: TreeParams, cuts: Cuts) -> np.ndarray:
    """int32 (features,). `params` has been through `by_place`."""
    given, features = params.directions, len(cuts.min_values)
    if len(given) > features:
        raise UserError(
            f"tree.monotone_constraints has {len(given)} entries for {features} features. "
            f"Give at most one for each feature, in column order. {_PLACES}"
        )
    directions = np.zeros(features, np.int32)
    directions[: len(given)] = given
    unordered = np.flatnonzero(cuts.categorical & (directions != 0))
    if len(unordered):
        raise UserError(
            f"tree.monotone_constraints constrains feature {unordered[0]}, whose categories have "
            "no order. Set its entry to 0."
        )
    return directions


def interaction_members(params: TreeParams, features: int) -> np.ndarray:
    """bool (groups, features)."""
    members = np.zeros((len(params.interaction_constraints), features), bool)
    for member, group in zip(members, params.interaction_constraints, strict=True):
        if not all(feature in range(features) for feature in group):
            raise UserError(
                f"tree.interaction_constraints has the group {list(group)}, but features are "
                f"numbered from 0 to {features - 1}. {_PLACES}"
            )
        member[[*map(int, group)]] = True
    return members
