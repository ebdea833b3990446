"""The settings of tree growth, under XGBoost's names."""

import math
from dataclasses import dataclass
from typing import Literal

from stages.core.errors import UserError
from stages.growth.policy import POLICIES

_NON_NEGATIVE = (
    "learning_rate",
    "max_depth",
    "max_leaves",
    "min_child_weight",
    "min_split_loss",
    "reg_lambda",
    "reg_alpha",
    "max_delta_step",
    "cat_smooth",
    "cat_l2",
)
_DEEPEST_SYMMETRIC = 16
_CHOICES = {"grow_policy": POLICIES, "precision": ("auto", "narrow", "wide")}


@dataclass(frozen=True)
class TreeParams:
    learning_rate: float = 0.3
    max_depth: int = 6
    max_leaves: int = 0
    grow_policy: str = "depthwise"
    min_child_weight: float = 1.0
    min_split_loss: float = 0.0
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    max_delta_step: float = 0.0
    monotone_constraints: tuple[int, ...] | dict[str, int] | None = None
    """A direction for each feature in turn, or by name."""
    interaction_constraints: tuple[tuple[int | str, ...], ...] = ()
    """Groups of features, each by its place or its name."""
    max_cat_to_onehot: int = 4
    max_cat_threshold: int = 64
    precision: Literal["auto", "narrow", "wide"] = "auto"
    """Whether gradients are summed in 15 bits or 30; auto chooses for each tree."""
    extra_trees: bool = False
    """Whether a node tries one random threshold for each feature, and not every one."""
    cat_smooth: float = 0.0
    """Added to a category's hessian when categories are put in order."""
    cat_l2: float = 0.0
    """Added to `reg_lambda` for a split on a set of categories."""
    min_cat_rows: float | None = None
    """Categories with fewer of a node's rows, going by their hessians, stay with the rest."""
    constraint_base: int | None = None
    """The place of the first feature in the two constraints: 1 where XGBoost read LibSVM text whose
    indices start at 1. None is 0, but refuses a list that such a file leaves in doubt."""
    constrain_refits: bool = True
    """Whether monotone constraints bind the leaves that absolute and quantile error refit."""

    def __post_init__(self) -> None:
        for name in _NON_NEGATIVE:
            if not 0 <= getattr(self, name) < math.inf:
                raise UserError(f"tree.{name} must be 0 or more, not {getattr(self, name)}.")
        if not 0 <= (self.min_cat_rows or 0) < math.inf:
            raise UserError(f"tree.min_cat_rows must be 0 or more, not {self.min_cat_rows}.")
        for name in ("max_cat_to_onehot", "max_cat_threshold"):
            if getattr(self, name) < 1:
                raise UserError(f"tree.{name} must be 1 or more, not {getattr(self, name)}.")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise UserError(
                    f"tree.{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}."
                )
        if self.constraint_base not in (None, 0, 1):
            raise UserError(f"tree.constraint_base must be 0 or 1, not {self.constraint_base}.")
        if self.grow_policy == "symmetric" and (
            self.max_leaves or not 1 <= self.max_depth <= _DEEPEST_SYMMETRIC
        ):
            raise UserError(
                "A symmetric tree splits whole levels, so its depth alone sets its size. Set "
                f"tree.max_leaves=0, and tree.max_depth from 1 to {_DEEPEST_SYMMETRIC}."
            )
        if self.max_depth == 0 and (self.max_leaves == 0 or self.grow_policy != "lossguide"):
            raise UserError(
                "tree.max_depth=0 means no limit, which needs tree.grow_policy=lossguide "
                "and a tree.max_leaves above 0."
            )
        if any(direction not in (-1, 0, 1) for direction in self.directions):
            raise UserError(
                "tree.monotone_constraints takes -1, 0 or 1 for each feature, "
                f"not {list(self.directions)}."
            )

    @property
    def rare_rows(self) -> float:
        """`min_cat_rows`, which follows `cat_smooth` unless it is set. Smoothing alone overfits."""
        return 10 * self.cat_smooth if self.min_cat_rows is None else self.min_cat_rows

    @property
    def directions(self) -> tuple[int, ...]:
        """The values of `monotone_constraints`."""
        given = self.monotone_constraints or ()
        return tuple(given.values() if isinstance(given, dict) else given)
