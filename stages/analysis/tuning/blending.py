"""After its trials, a search tries blends of the best of each objective."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stages.analysis.tuning.verdict import pooled
from stages.blend.members import (
    MAIN,
    SECTIONS,
    BlendParams,
    chooses_weights,
    member_settings,
    plan_blend,
)
from stages.blend.weighing import chosen_weights
from stages.core.errors import UserError
from stages.core.names import flattened
from stages.core.params import Config, build_params, with_settings
from stages.core.search import Search
from stages.core.types import Evaluation

Settings = dict[str, Any]
_MEMBERS, _OBJECTIVE = "blend.members", "objective.name"
_CHOOSE = "blend.choose_weights"
_PLAIN = {_MEMBERS: None, "blend.max_trees": None}
_MOST_MEMBERS = 3
_LEAST_MAIN_WEIGHT = 0.01


def choose_blend(
    search: Search,
    trials: Sequence[Settings],
    start: Settings,
    measure: Callable[[Sequence[Settings]], list[list[Evaluation]]],
    best_rounds: Callable[[Settings, int], int],
    config: Config,
) -> tuple[Settings, Settings]:
    """The winner's settings and the starting ones. `trials` has the best first, with their rounds.

    A trial trains one model. If the start is a blend, its other members get their rounds as a trial
    does, and their weights from all the splits at once, since stopping on the very queries that
    score it would flatter it. Then it may win.
    """
    # Whatever wins has its weights written down.
    fixed = {_CHOOSE: False} if flattened(config).get(_CHOOSE) else {}
    trials, start = [trial | fixed for trial in trials], start | fixed
    candidates = [trials[0]]
    if members := member_settings(config):
        found, alone = {}, {MAIN: start}
        for name, changes in members.items():
            rounds = best_rounds(changes, {**config, **changes}["rounds"])
            own = {"rounds": rounds, "early_stopping_rounds": None}
            found[name], alone[name] = {**config["blend"]["members"][name], **own}, changes | own
        plan = plan_blend(build_params(BlendParams, ["blend", "objective"], config, "config"))
        if plan and chooses_weights(config):
            measured = measure([own | _PLAIN for own in alone.values()])
            by_name = {n: pooled(each, search) for n, each in zip(alone, measured, strict=True)}
            found = _reweighed(found, chosen_weights(plan.weights, by_name) or plan.weights)
        start = start | {_MEMBERS: found}
        candidates = [trials[0] | {_MEMBERS: None}]
    if config["tune"]["blend"]:
        candidates += _blends(trials, config)
        candidates += [start] if members else []
    if len(candidates) == 1:
        return candidates[0], start
    sign = 1 if search.higher_is_better else -1
    means = [sign * pooled(each, search).means[search.metric] for each in measure(candidates)]
    return candidates[means.index(max(means))], start


def _reweighed(members: dict[str, Settings], weights: dict[str, float]) -> dict[str, Any]:
    """A config's weights are multiples of the main member's, which it cannot leave out."""
    unit = max(weights[MAIN], _LEAST_MAIN_WEIGHT)
    says = {name: round(weights[name] / unit, 3) for name in members}
    return {n: own | {"weight": says[n]} if says[n] else None for n, own in members.items()}


def _blends(trials: Sequence[Settings], config: Config) -> list[Settings]:
    """The best trial with the best of one other objective, of two, and so on."""
    starting, (best, *_) = flattened(config), trials
    by_objective: dict[str, Settings] = {}
    for trial in trials:
        by_objective.setdefault(trial.get(_OBJECTIVE, starting[_OBJECTIVE]), trial)
    # Members share the best trial's data, so they differ only in what a member can change.
    keys = {key for trial in trials for key in trial if key.partition(".")[0] in SECTIONS}
    members: dict[str, Any] = {}
    blends = []
    for number, trial in enumerate([*by_objective.values()][1:_MOST_MEMBERS], 2):
        own = {key: trial.get(key, starting[key]) for key in sorted(keys)}
        members = members | {f"best_{number}": with_settings({"rounds": trial["rounds"]}, own)}
        if _can_blend(with_settings(config, blend := best | {_MEMBERS: members})):
            blends.append(blend)
    return blends


def _can_blend(config: Mapping[str, Any]) -> bool:
    try:
        return bool(member_settings(config))
    except UserError:
        return False
