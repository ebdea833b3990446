"""The objective's settings, under XGBoost's names."""

from dataclasses import dataclass

from pipelines.errors import UserError
from stages.objective.labels import LARGEST
from stages.objective.lambdas import NDCG
from stages.objective.objective import Objective, Options
from stages.objective.pointwise import LOGISTIC, SQUARED_ERROR

OBJECTIVES: dict[str, Objective] = {
    "rank:ndcg": NDCG,
    "reg:squarederror": SQUARED_ERROR,
    "binary:logistic": LOGISTIC,
}
# The ndcg metric obeys this under every objective.
_COMMON_DEFAULTS = {"ndcg_exp_gain": True}


@dataclass(frozen=True)
class ObjectiveParams:
    """An option left as None takes the objective's default."""

    name: str = "rank:ndcg"
    base_score: float | None = None
    scale_pos_weight: float | None = None
    ndcg_exp_gain: bool | None = None
    lambdarank_pair_method: str | None = None
    lambdarank_num_pair_per_sample: int | None = None
    lambdarank_normalization: bool | None = None
    lambdarank_score_normalization: bool | None = None

    def __post_init__(self) -> None:
        if self.name not in OBJECTIVES:
            raise UserError(
                f"objective.name must be one of {', '.join(OBJECTIVES)}, not {self.name!r}."
            )
        known = self.options()
        for key, value in vars(self).items():
            if value is not None and key not in (*known, "name", "base_score"):
                raise UserError(
                    f"objective.{key} has no effect with {self.name}. "
                    f"Remove it, or set objective.{key}=null."
                )
        if OBJECTIVES[self.name].link == "logistic":
            self._check_range("base_score", 0, 1, "a probability from 0 to 1")
        self._check_range("base_score", -LARGEST, LARGEST, "finite")
        self._check_range("scale_pos_weight", 0, LARGEST, "finite and at least 0")
        self._check_range("lambdarank_num_pair_per_sample", 1, LARGEST, "at least 1")
        if self.lambdarank_pair_method not in (None, "topk"):
            raise UserError(
                "objective.lambdarank_pair_method must be topk, "
                f"not {self.lambdarank_pair_method!r}."
            )

    def options(self) -> Options:
        defaults = {**_COMMON_DEFAULTS, **OBJECTIVES[self.name].defaults}
        return {
            key: default if getattr(self, key) is None else getattr(self, key)
            for key, default in defaults.items()
        }

    def _check_range(self, key: str, low: float, high: float, wanted: str) -> None:
        value = getattr(self, key)
        if value is not None and not low <= value <= high:
            raise UserError(f"objective.{key} must be {wanted}, not {value}.")
