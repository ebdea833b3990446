"""The `blend.*` settings, and what a blend needs to know of each of its members."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.names import checked_keys, mapping_at
from stages.core.params import Config, build_params
from stages.core.types import Dataset, Evaluation, Model, Scores
from stages.growth import TreeParams
from stages.model.predict import predict
from stages.objective import ObjectiveParams
from stages.objective.params import objective_named

MAIN = "main"
"""The member that the run's own settings describe."""
SECTIONS = ("objective", "tree", "sampling", "stopping")
_KEYS = ("rounds", "early_stopping_rounds")
# What a label is worth is the same to every objective.
_SHARED_OPTIONS = ("base_score", "label_gain", "propensity_floor", "ndcg_exp_gain", "rescale")
# These decide which queries judge a member, and by what measure.
_JUDGING = (
    *("stopping.holdout", "stopping.part"),
    *("objective.label_gain", "objective.propensity_floor", "objective.ndcg_exp_gain"),
)


@dataclass(frozen=True)
class BlendParams:
    members: dict[str, Any] | None = None
    """By name, further models: each is the run's settings with these changed, and a `weight`."""
    choose_weights: bool = False
    """Whether a member's weight falls as it ranks worse the queries that it stops on."""
    max_trees: int | None = None
    """A model with more trees is taught to one of this many."""
    objective: ObjectiveParams = field(default_factory=ObjectiveParams)

    def __post_init__(self) -> None:
        if self.max_trees is not None and self.max_trees < 1:
            raise UserError(f"blend.max_trees must be at least 1, or null, not {self.max_trees}.")
        if self.max_trees is not None and not self.objective.objective.ranks:
            raise UserError(
                f"blend.max_trees is for rankers, and {self.objective.name} is not one. "
                "Set blend.max_trees=null, and limit rounds instead."
            )
        for name, own in self.given.items():
            if not name.isidentifier() or name == MAIN:
                raise UserError(
                    f"blend.members: rename {name!r}, using only letters, digits and _. "
                    f"The run's own model is called {MAIN}."
                )
            checked_keys(f"blend.members.{name}", own, optional=[*SECTIONS, *_KEYS, "weight"])
            weight = own.get("weight", 1)
            if type(weight) not in (int, float) or not 0 < weight < math.inf:
                raise UserError(f"blend.members.{name}.weight must be above 0, not {weight!r}.")

    @property
    def given(self) -> dict[str, Mapping[str, Any]]:
        """Less those that an override has removed by setting them to null."""
        return {name: own for name, own in (self.members or {}).items() if own is not None}

    @property
    def blended(self) -> dict[str, Mapping[str, Any]]:
        return {} if self.obstacle else self.given

    @property
    def obstacle(self) -> str | None:
        """Why the run's own model cannot be blended."""
        if not self.objective.objective.ranks:
            return f"the scores of {self.objective.name} would lose their meaning"
        if self.objective.lambdarank_unbiased:
            return "each member would learn a position bias of its own, or none"
        return None


@dataclass(frozen=True)
class MemberTreeParams(BlendParams):
    tree: TreeParams = field(default_factory=TreeParams)


@dataclass(frozen=True)
class BlendPlan:
    weights: dict[str, float]
    """By member, the run's own first."""
    max_trees: int | None
    chooses_weights: bool | None = None
    """None in place of false, so that the nodes which measure the members are skipped."""


@dataclass(frozen=True)
class Member:
    model: Model
    scores: Scores
    """Of the training rows."""
    reached: dict[str, float] | None
    """Its metrics on the validation data, in the last round that it keeps."""
    measured: Evaluation | None
    """On the queries that it stopped on, if weights are chosen."""


def member_settings(config: Config) -> dict[str, dict[str, Any]]:
    """By further member, the dotted keys that it changes in the run's config."""
    if not mapping_at("blend", config.get("blend")).get("members"):
        return {}
    params = build_params(BlendParams, ["blend", "objective"], config, "config")
    found = {}
    first_part = mapping_at("stopping", config.get("stopping")).get("part", 0)
    for name, own in params.blended.items():
        changes = {key: own[key] for key in _KEYS if key in own}
        for section in SECTIONS:
            given = mapping_at(f"blend.members.{name}.{section}", own.get(section))
            changes |= {f"{section}.{key}": value for key, value in given.items()}
        if chooses_weights(config):
            _check_judged_alike(name, changes)
        else:
            # Counts the members that were removed too, so that the others stay as they were.
            part = first_part + 1 + [*(params.members or ())].index(name)
            changes.setdefault("stopping.part", part)
        if changes.get("objective.lambdarank_unbiased"):
            raise UserError(
                f"blend.members.{name} cannot have lambdarank_unbiased, as the other members would "
                "stay biased. Give data.propensity, which corrects them all, or train it alone."
            )
        if (other := changes.get("objective.name", params.objective.name)) != params.objective.name:
            changes = _foreign_options(params.objective, name, str(other)) | changes
        found[name] = changes
    return found


def chooses_weights(config: Config) -> bool:
    is_asked = mapping_at("blend", config.get("blend")).get("choose_weights")
    return bool(is_asked and config.get("early_stopping_rounds") and not config.get("init_model"))


def plan_blend(params: BlendParams, initial: Model | None = None) -> BlendPlan | None:
    """None for a plain model. Members that correct an `initial` model keep their given weights."""
    weights = {name: float(own.get("weight", 1)) for name, own in params.blended.items()}
    is_plain = not weights and params.max_trees is None
    chooses = bool(weights) and params.choose_weights and initial is None
    return None if is_plain else BlendPlan({MAIN: 1.0} | weights, params.max_trees, chooses or None)


def blend_warning(params: BlendParams) -> str | None:
    if not (params.given and params.obstacle):
        return None
    return f"blend.members are left out, as {params.obstacle}. Set blend.members=null."


def member_trees(plan: BlendPlan, params: MemberTreeParams) -> tuple[TreeParams, ...]:
    """The further members' settings of growth, for the memory plan."""
    changes = (own.get("tree") or {} for own in params.blended.values())
    return tuple(build_params(TreeParams, vars(params.tree) | own, {}, "tree") for own in changes)


def member_scores(model: Model, data: Dataset, plan: BlendPlan, backend: Backend) -> Scores:
    """`data` is as the trees saw it. Only a run with a plan needs them."""
    return predict(model, data, backend)


def member_of(
    model: Model,
    scores: Scores,
    history: list[dict[str, float]] | None,
    measured: Evaluation | None = None,
) -> Member:
    last = -1 if model.best_round is None else model.best_round
    return Member(model, scores, history[last] if history else None, measured)


def _check_judged_alike(member: str, changes: Mapping[str, Any]) -> None:
    own = [key for key in _JUDGING if key in changes]
    own += ["early_stopping_rounds"] if changes.get("early_stopping_rounds", 1) is None else []
    if own:
        raise UserError(
            f"blend.members.{member}.{own[0]}: weights are chosen by comparing the members on the "
            f"same queries, by one measure. Set {own[0]} for the whole run, or set "
            "blend.choose_weights=false."
        )


def _foreign_options(main: ObjectiveParams, member: str, name: str) -> dict[str, None]:
    """Unsets the run's options that the member's objective does not take."""
    try:
        objective = objective_named(name)
    except UserError as error:
        raise UserError(f"For the member {member!r}: {error}") from error
    if not objective.ranks:
        raise UserError(
            f"blend.members.{member}.objective.name must rank, as rank:ndcg does; not {name}."
        )
    kept = {"name", *_SHARED_OPTIONS, *objective.defaults} - {"arguments"}
    return {f"objective.{key}": None for key in vars(main) if key not in kept}
