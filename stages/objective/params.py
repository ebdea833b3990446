"""The objective's settings, under XGBoost's names."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stages.core.errors import UserError
from stages.core.imported import import_part, is_dotted, source_files
from stages.core.names import suggestion
from stages.objective.custom import as_objective
from stages.objective.labels import LARGEST
from stages.objective.objective import Objective, Options
from stages.objective.pointwise.losses import (
    LOGISTIC,
    LOGISTIC_REGRESSION,
    POISSON,
    PSEUDO_HUBER,
    SQUARED_ERROR,
    TWEEDIE,
)
from stages.objective.pointwise.multiclass import SOFTMAX, SOFTPROB
from stages.objective.pointwise.pinball import ABSOLUTE_ERROR, QUANTILE_ERROR
from stages.objective.ranking.listwise import QUERY_RMSE, XENDCG
from stages.objective.ranking.pairs import MAP, NDCG, PAIRWISE
from stages.objective.ranking.yetirank import YETIRANK

OBJECTIVES: dict[str, Objective] = {
    "rank:ndcg": NDCG,
    "rank:map": MAP,
    "rank:pairwise": PAIRWISE,
    "rank:yetirank": YETIRANK,
    "rank:query_rmse": QUERY_RMSE,
    "rank:xendcg": XENDCG,
    "reg:squarederror": SQUARED_ERROR,
    "reg:absoluteerror": ABSOLUTE_ERROR,
    "reg:quantileerror": QUANTILE_ERROR,
    "reg:pseudohubererror": PSEUDO_HUBER,
    "reg:tweedie": TWEEDIE,
    "reg:logistic": LOGISTIC_REGRESSION,
    "count:poisson": POISSON,
    "binary:logistic": LOGISTIC,
    "multi:softprob": SOFTPROB,
    "multi:softmax": SOFTMAX,
}
SAME_LOSS = {"reg:logistic": "binary:logistic", "multi:softmax": "multi:softprob"}
"""Objectives that give another's gradients and predictions."""
# Every objective accepts these. The ndcg metric obeys the first under any of them.
_COMMON_DEFAULTS = {"ndcg_exp_gain": True, "rescale": True}
_MOST_PAIRS = 2**31 - 1
_MOST_CLASSES = 2**24
_MOST_DRAWS = 1000
_LEAST = 1e-30
_LONGEST_STEP = 80


def objective_named(name: str) -> Objective:
    if name in OBJECTIVES:
        return OBJECTIVES[name]
    if is_dotted(name):
        return as_objective(import_part("objective.name", name), name)
    raise UserError(
        f"objective.name must be one of {', '.join(OBJECTIVES)}, or your own as "
        f"module.function, not {name!r}. {suggestion(name, OBJECTIVES)}"
    )


@dataclass(frozen=True)
class ObjectiveParams:
    """An option left as None takes the objective's default."""

    name: str = "rank:ndcg"
    """A built-in objective, or the dotted path of a user's."""
    base_score: float | None = None
    scale_pos_weight: float | None = None
    ndcg_exp_gain: bool | None = None
    lambdarank_pair_method: str | None = None
    lambdarank_num_pair_per_sample: int | None = None
    lambdarank_normalization: bool | None = None
    lambdarank_score_normalization: bool | None = None
    lambdarank_unbiased: bool | None = None
    lambdarank_bias_norm: float | None = None
    num_class: int | None = None
    quantile_alpha: float | tuple[float, ...] | None = None
    arguments: dict[str, Any] | None = None
    """The keyword arguments of a user's objective."""
    label_gain: tuple[float, ...] | None = None
    """The gain of labels 0, 1, 2 and so on, in place of what `ndcg_exp_gain` gives."""
    yetirank_draws: int | None = None
    yetirank_decay: float | None = None
    propensity_floor: float | None = None
    """No click weighs more than 1 over this, in the objective and the metrics."""
    huber_slope: float | None = None
    tweedie_variance_power: float | None = None
    max_delta_step: float | None = None
    """Of count:poisson. It also limits the leaves, unless `tree.max_delta_step` does."""
    rescale: bool | None = None
    """Whether rankers and pseudo-Huber adapt to the size of the labels and weights. False gives
    the plain gradients, as XGBoost has them."""

    def __post_init__(self) -> None:
        known = self.options()
        for key, value in vars(self).items():
            if value is not None and key not in (*known, "name", "base_score"):
                raise UserError(
                    f"objective.{key} has no effect with {self.name}. "
                    f"Remove it, or set objective.{key}=null."
                )
        for key, value in known.items():
            if value is None:
                raise UserError(f"{self.name} needs objective.{key}; set it.")
        if self.objective.link == "logistic":
            self._check_range("base_score", 0, 1, "a probability from 0 to 1")
        if self.objective.link == "log":
            self._check_range("base_score", _LEAST, LARGEST, "a finite mean above 0")
        self._check_range("huber_slope", _LEAST, LARGEST, "finite and above 0")
        self._check_range("tweedie_variance_power", 1, math.nextafter(2, 0), "from 1 to under 2")
        self._check_range("max_delta_step", 0, _LONGEST_STEP, f"from 0 to {_LONGEST_STEP}")
        self._check_range("base_score", -LARGEST, LARGEST, "finite")
        self._check_range("scale_pos_weight", 0, LARGEST, "finite and at least 0")
        self._check_range("num_class", 2, _MOST_CLASSES, f"from 2 to {_MOST_CLASSES:,}")
        self._check_range("propensity_floor", 1e-6, 1, "from 0.000001 to 1")
        self._check_range("yetirank_draws", 1, _MOST_DRAWS, f"from 1 to {_MOST_DRAWS:,}")
        self._check_range("yetirank_decay", 0, 1, "from 0 to 1")
        self._check_pairs()
        self._check_gains()
        alphas = known.get("quantile_alpha", [0])
        if not alphas or not all(0 <= alpha <= 1 for alpha in alphas):
            raise UserError(
                f"objective.quantile_alpha must be a number from 0 to 1, or a list of them, "
                f"not {alphas}."
            )

    @property
    def objective(self) -> Objective:
        return objective_named(self.name)

    def options(self) -> Options:
        options = {**_COMMON_DEFAULTS, **self.objective.defaults}
        if self.lambdarank_pair_method == "mean" and "lambdarank_pair_method" in options:
            options["lambdarank_num_pair_per_sample"] = 1
        options |= {k: v for k, v in vars(self).items() if k in options and v is not None}
        if (alpha := options.get("quantile_alpha")) is not None:
            alphas = alpha if isinstance(alpha, tuple | list) else [alpha]
            options["quantile_alpha"] = [float(each) for each in alphas]
        if self.label_gain is not None:
            gains = [float(gain) for gain in self.label_gain]
            options |= {"label_gain": gains, "ndcg_exp_gain": False}
        if self.propensity_floor is not None:
            options["propensity_floor"] = self.propensity_floor
        return options

    def input_files(self) -> list[Path]:
        """A user's code decides the result, so the cache must see it."""
        return source_files([self.name])

    def _check_pairs(self) -> None:
        wanted = f"from 1 to {_MOST_PAIRS:,}"
        self._check_range("lambdarank_num_pair_per_sample", 1, _MOST_PAIRS, wanted)
        self._check_range("lambdarank_bias_norm", 0, LARGEST, "finite and at least 0")
        if self.lambdarank_pair_method not in (None, "topk", "mean"):
            raise UserError(
                "objective.lambdarank_pair_method must be topk or mean, "
                f"not {self.lambdarank_pair_method!r}."
            )
        if self.lambdarank_bias_norm is not None and not self.lambdarank_unbiased:
            raise UserError(
                "objective.lambdarank_bias_norm has no effect without debiasing. "
                "Remove it, or set objective.lambdarank_unbiased=true."
            )

    def _check_gains(self) -> None:
        gains = self.label_gain
        if gains is not None and self.ndcg_exp_gain is not None:
            raise UserError(
                "objective.ndcg_exp_gain has no effect with objective.label_gain. Remove one."
            )
        if gains is not None and (len(set(gains)) < 2 or not all(0 <= g <= LARGEST for g in gains)):
            raise UserError(
                "objective.label_gain must list the gains of labels 0, 1, 2 and so on, finite, at "
                f"least 0 and not all equal, such as [0,1,3,7]; not {list(gains)}."
            )

    def _check_range(self, key: str, low: float, high: float, wanted: str) -> None:
        value = getattr(self, key)
        if value is not None and not low <= value <= high:
            raise UserError(f"objective.{key} must be {wanted}, not {value}.")
