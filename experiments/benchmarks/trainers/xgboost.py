"""XGBoost's hist trainer, from a QuantileDMatrix."""

from typing import Any

import xgboost

from experiments.benchmarks.cases import MAX_BIN
from experiments.benchmarks.trainers.base import Trainer
from experiments.benchmarks.workloads import Split
from pipelines.stage import Array


class XgboostTrainer(Trainer):
    version = xgboost.__version__

    def build(self, train: Split, valid: Split | None) -> Any:
        if self.setup.backend.name == "cuda" and not xgboost.build_info()["USE_CUDA"]:
            raise SystemExit("This XGBoost has no CUDA support. Install xgboost, not xgboost-cpu.")
        matrix = self._matrix(train)
        return matrix, [(self._matrix(valid, matrix), "valid")] if valid else []

    def train(self, built: Any, rounds: int) -> Any:
        setup, (matrix, watched) = self.setup, built
        params = {
            "device": setup.backend.name,
            "nthread": setup.threads or 0,
            "tree_method": "hist",
            "max_bin": MAX_BIN,
            "objective": setup.objective,
            "eval_metric": setup.metric,
            **setup.pairs,
            **setup.sampling,
            **setup.tree,
        }
        return xgboost.train(params, matrix, rounds, evals=watched, verbose_eval=False)

    def score(self, model: Any, rows: Any) -> Array:
        return model.inplace_predict(rows, predict_type="margin")

    def leaves(self, model: Any) -> list[int]:
        return [tree.count("leaf=") for tree in model.get_dump()]

    def _matrix(self, split: Split, reference: Any = None) -> Any:
        return xgboost.QuantileDMatrix(
            split.features,
            split.labels,
            group=split.query_sizes,
            ref=reference,
            max_bin=MAX_BIN,
            nthread=self.setup.threads,
        )
