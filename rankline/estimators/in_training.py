"""The `model` that a callback is given."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from rankline.estimators.functions import FunctionMetric
from stages.core.errors import UserError
from stages.core.types import Model, Scores
from stages.evaluation.direction import higher_is_better
from stages.model.loaded import LoadedModel
from stages.training import Training

# XGBoost maximises a function whose name starts so, and minimises any other.
_RISING = ("auc", "map", "ndcg", "pre")


class ModelInTraining:
    """The trees so far. It has the methods of `LoadedModel`, and those of XGBoost's `Booster`
    that callbacks use.
    """

    def __init__(
        self,
        training: Training,
        starting_metrics: dict[str, dict[str, float]],
        functions: Mapping[str, Mapping[str, tuple[FunctionMetric, Scores]]],
    ) -> None:
        """`functions` has, by set and name, each function that is a metric, and what it reads."""
        self._training, self._functions = training, functions
        self._attributes: dict[str, str] = {}
        self._end: int | None = None
        self.earlier_rounds = training.earlier_rounds
        self.starting_metrics = starting_metrics
        """By set, the metrics of the model that is being continued."""

    def num_boosted_rounds(self) -> int:
        return self._end or self.earlier_rounds + self._training.rounds

    def set_param(self, params: Any, value: Any = None) -> None:
        """A name and a value, or a dict. Only the learning rate can change."""
        pairs = [(params, value)] if isinstance(params, str) else dict(params).items()
        for name, rate in pairs:
            if name not in ("learning_rate", "eta"):
                raise UserError(
                    f"Only learning_rate can change during a fit, not {name}. Stop, change it "
                    "with set_params, and go on with fit(..., xgb_model=model)."
                )
            self._training.set_learning_rate(float(rate))

    def set_attr(self, **attributes: Any) -> None:
        """`best_iteration` decides where predictions stop. Others last only as long as the fit."""
        given = self._attributes | attributes
        self._attributes = {name: str(v) for name, v in given.items() if v is not None}

    def attr(self, key: str) -> str | None:
        return self._attributes.get(key)

    def attributes(self) -> Mapping[str, str]:
        return dict(self._attributes)

    @property
    def best_iteration(self) -> int:
        best = self.attr("best_iteration")
        return self._loaded().best_iteration if best is None else int(best)

    @best_iteration.setter
    def best_iteration(self, value: int) -> None:
        self.set_attr(best_iteration=value)

    @property
    def best_score(self) -> float | None:
        score = self.attr("best_score")
        return None if score is None else float(score)

    @best_score.setter
    def best_score(self, value: float) -> None:
        self.set_attr(best_score=value)

    def higher_is_better(self, metric: str, data_name: str) -> bool:
        if metric not in self._functions[data_name]:
            return higher_is_better(metric)
        measure, scores = self._functions[data_name][metric]
        return measure.higher_is_better(scores, metric.startswith(_RISING) and metric != "mape")

    @property
    def model(self) -> Model:
        best = self.attr("best_iteration")
        last = None if best is None else int(best)
        if last is not None and last < 0:
            raise UserError(f"A callback set best_iteration to {last}. It counts from 0.")
        return self._training.model(self._end, last)

    def __getitem__(self, rounds: slice) -> Self:
        if not isinstance(rounds, slice) or rounds.start or rounds.step not in (None, 1):
            raise UserError("Only model[:end] can be cut. For other rounds, use iteration_range.")
        cut = copy.copy(self)
        cut._end = max(1, rounds.indices(self.num_boosted_rounds())[1])
        return cut

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> Any:
        return self._loaded().__reduce__()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loaded(), name)

    def _loaded(self) -> LoadedModel:
        return LoadedModel(self.model, self._training.backend)
