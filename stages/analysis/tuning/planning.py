"""Decides what a search varies, and on which queries it scores its trials."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from stages.analysis.cross_validation.folds import Fold, FoldParams, deal_folds, take_fold
from stages.analysis.tuning.space import read_points, read_space
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.search import Range, Search
from stages.core.types import Dataset, Targets
from stages.evaluation.direction import higher_is_better
from stages.evaluation.names import parse_metric
from stages.objective import ObjectiveParams, default_metric, define_task
from stages.relative import RelativeParams

_USUAL_TRIALS = 50
_OBJECTIVE, _STATISTICS, _RELATIVE = "objective.name", "target_statistics.", "relative."
# The best single round of a small sample is mostly luck. A trailing mean also peaks later, which
# suits a winner that trains on more queries than a fold has.
SMOOTHING = 0.5


@dataclass(frozen=True)
class TuneParams:
    """The `tune` section, which docs/tuning.md describes, and the keys that it builds on."""

    trials: int | None = None
    seconds: float | None = None
    max_rounds: int = 1000
    patience: int = 100
    at_once: int = 16
    min_queries: int = 1000
    folds: int = 3
    seed: int = 0
    space: dict[str, Any] | None = None
    first: tuple[dict[str, Any], ...] = ()
    blend: bool = True
    lists: bool | None = None
    """Whether trials may have relative features. By default, only if the start has them."""
    metrics: tuple[str, ...] = ()
    objective: ObjectiveParams = field(default_factory=ObjectiveParams)
    init_model: str | None = None
    relative: RelativeParams = field(default_factory=RelativeParams)

    def __post_init__(self) -> None:
        least = dict.fromkeys(("trials", "max_rounds", "patience", "at_once", "min_queries"), 1)
        for key, low in (least | {"folds": 2, "seed": 0}).items():
            if (value := getattr(self, key)) is not None and value < low:
                raise UserError(f"tune.{key} must be at least {low}, not {value}.")
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise UserError(f"tune.seconds must be above 0, not {self.seconds}.")
        read_space(self.space)


def plan_search(
    train: Dataset, valid: Dataset | None, params: TuneParams, backend: Backend
) -> Search:
    space = _usable(read_space(params.space), train.targets, params.objective, backend)
    if not train.schema.categories or params.objective.objective.labels == "classes":
        space = {key: each for key, each in space.items() if not key.startswith(_STATISTICS)}
    if not (params.relative.enabled if params.lists is None else params.lists):
        space = {key: each for key, each in space.items() if not key.startswith(_RELATIVE)}
    if not space:
        raise UserError("tune.space leaves nothing to search. Give some key a range or a list.")
    search = plan_scoring(train, valid, params, backend)
    return replace(search, space=space, first=read_points(params.first, space))


def plan_scoring(
    train: Dataset, valid: Dataset | None, params: TuneParams, backend: Backend
) -> Search:
    """All of a search but what it varies."""
    splits, description = _splits(train, valid, params, backend)
    metric = params.metrics[0] if params.metrics else _default_metric(train, params, backend)
    has_no_budget = params.trials is None and params.seconds is None
    return Search(
        space={},
        first=(),
        fixed={"metrics": [metric], "early_stopping_rounds": None},
        splits=tuple(splits),
        weights=tuple(float(_size(split.held_out.targets)[0]) for split in splits),
        description=description,
        metric=parse_metric(metric).text,
        higher_is_better=higher_is_better(metric),
        smoothing=0 if splits[0].held_out is valid and len(splits) == 1 else SMOOTHING,
        trials=_USUAL_TRIALS if has_no_budget else params.trials,
        seconds=params.seconds,
        max_rounds=params.max_rounds,
        patience=params.patience,
        at_once=params.at_once,
        seed=params.seed,
    )


def _splits(
    train: Dataset, valid: Dataset | None, params: TuneParams, backend: Backend
) -> tuple[list[Fold], str]:
    """The validation data, and as many folds as it takes to score enough queries."""
    count, unit = _size(train.targets)
    splits, parts, lacking = [], [], params.min_queries
    if valid is not None:
        size, _ = _size(valid.targets)
        splits, parts = [Fold(train, valid)], [f"{size:,} validation {unit}"]
        lacking -= size
    if params.init_model:
        if valid is None:
            raise UserError(
                "Tuning from init_model needs data.valid, with rows that the model has not seen. "
                "Folds of data.train would not do: the model may have been trained on them."
            )
    elif lacking > 0:
        if count < params.folds:
            raise UserError(
                f"tune.folds is {params.folds}, and {train.targets.source} has {count} {unit}."
            )
        dealt = deal_folds(train.targets, FoldParams(params.folds, params.seed))
        used = min(params.folds, math.ceil(lacking * params.folds / count))
        splits += [take_fold(train, dealt, number, backend) for number in range(used)]
        parts.append(f"{(dealt < used).sum():,} training {unit} in {used} of {params.folds} folds")
    return splits, " and ".join(parts)


def _size(targets: Targets) -> tuple[int, str]:
    queries = targets.queries
    return (len(queries), "queries") if queries and len(queries) > 1 else (targets.rows, "rows")


def _default_metric(train: Dataset, params: TuneParams, backend: Backend) -> str:
    return default_metric(define_task(train.targets, params.objective, backend))


def _usable(
    space: dict[str, Any], targets: Targets, start: ObjectiveParams, backend: Backend
) -> dict[str, Range | tuple[Any, ...]]:
    """Without the objectives that do another job than the starting one, or refuse its options."""
    if not isinstance(names := space.get(_OBJECTIVE), tuple):
        return space

    def fits(name: str) -> bool:
        other = ObjectiveParams(name).objective
        try:
            define_task(targets, replace(start, name=name), backend)
        except UserError:
            return False
        return (other.ranks, other.link) == (start.objective.ranks, start.objective.link)

    kept = tuple(filter(fits, names))
    others = {key: values for key, values in space.items() if key != _OBJECTIVE}
    return {_OBJECTIVE: tuple(dict.fromkeys([*kept, start.name]))} | others if kept else others
