"""What the benchmark asks of a trainer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from experiments.benchmarks.cases import NDCG_CUTOFF, QUANTILE, TOP_PAIRS, Scenario
from experiments.benchmarks.workloads import Split, Workload
from stages.core.backend import Backend
from stages.core.stage import Array


@dataclass(frozen=True)
class Setup:
    """A case's settings under XGBoost's names, which are Rankline's too."""

    backend: Backend
    threads: int | None
    ranks: bool
    scenario: Scenario
    classes: int = 2
    categorical: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, workload: Workload, scenario: Scenario, backend: Backend, threads: int | None
    ) -> "Setup":
        coded = range(workload.features - len(workload.categories), workload.features)
        return cls(backend, threads, workload.ranks, scenario, workload.classes, tuple(coded))

    @property
    def objective(self) -> str:
        by_classes = {0: "reg:quantileerror", 2: "binary:logistic"}
        return "rank:ndcg" if self.ranks else by_classes.get(self.classes, "multi:softprob")

    @property
    def metric(self) -> str:
        by_classes = {0: "quantile", 2: "logloss"}
        return f"ndcg@{NDCG_CUTOFF}" if self.ranks else by_classes.get(self.classes, "mlogloss")

    @property
    def objective_options(self) -> dict[str, Any]:
        if self.classes > 2:
            return {"num_class": self.classes}
        return self.pairs if self.classes else {"quantile_alpha": QUANTILE}

    @property
    def pairs(self) -> dict[str, Any]:
        options = {
            "lambdarank_pair_method": "mean" if self.scenario.sampled_pairs else "topk",
            "lambdarank_num_pair_per_sample": self.scenario.sampled_pairs or TOP_PAIRS,
            "lambdarank_normalization": True,
            "lambdarank_score_normalization": True,
        }
        return options if self.ranks else {}

    @property
    def sampling(self) -> dict[str, Any]:
        return {name: getattr(self.scenario, name) for name in ("subsample", "colsample_bytree")}

    @property
    def tree(self) -> dict[str, Any]:
        """This ranking hessian is twice LightGBM's, so a rate of 0.2 matches LightGBM's 0.1."""
        shape = {n: getattr(self.scenario, n) for n in ("max_depth", "max_leaves", "grow_policy")}
        for name in ("monotone_constraints", "interaction_constraints"):
            shape |= {name: getattr(self.scenario, name)} if getattr(self.scenario, name) else {}
        rate = 0.2 if self.ranks else 0.1
        return {**shape, "learning_rate": rate, "min_child_weight": 1.0, "reg_lambda": 1.0}


class Trainer(ABC):
    version: str

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def build(self, train: Split, valid: Split | None) -> Any:
        """Finds the cuts and bins the rows."""

    @abstractmethod
    def train(self, built: Any, rounds: int) -> Any:
        """Gives a model. With validation rows, computes the metric on them every round."""

    def scoring_input(self, split: Split) -> Any:
        return split.features

    @abstractmethod
    def score(self, model: Any, rows: Any) -> Array:
        """The margins of what `scoring_input` gave."""

    @abstractmethod
    def leaves(self, model: Any) -> list[int]:
        """Each tree's count."""
