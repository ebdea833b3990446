"""Monotone and interaction constraints, as tables by feature."""

import numpy as np

from pipelines.errors import UserError
from stages.growth.params import TreeParams
from stages.types import Cuts


def monotone_directions(params: TreeParams, cuts: Cuts) -> np.ndarray:
    """int32 (features,)."""
    given, features = params.monotone_constraints, len(cuts.min_values)
    if len(given) > features:
        raise UserError(
            f"tree.monotone_constraints has {len(given)} entries for {features} features. "
            "Give at most one for each feature, in column order."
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
        if not all(0 <= feature < features for feature in group):
            raise UserError(
                f"tree.interaction_constraints has the group {list(group)}, but features are "
                f"numbered from 0 to {features - 1}."
            )
        member[list(group)] = True
    return members
