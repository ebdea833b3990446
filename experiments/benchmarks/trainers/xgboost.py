"""XGBoost's hist trainer, from a QuantileDMatrix."""

import json
from typing import Any

import xgboost

from experiments.benchmarks.trainers.base import Trainer
from experiments.benchmarks.workloads import Split
from stages.core.stage import Array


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
            "max_bin": setup.scenario.max_bin,
            "objective": setup.objective,
            "eval_metric": setup.metric,
            **setup.objective_options,
            **setup.sampling,
            **setup.tree,
        }
        if groups := setup.scenario.interaction_constraints:
            params["interaction_constraints"] = json.dumps(groups)
        return xgboost.train(params, matrix, rounds, evals=watched, verbose_eval=False)

    def score(self, model: Any, rows: Any) -> Array:
        return model.inplace_predict(rows, predict_type="margin").T

    def leaves(self, model: Any) -> list[int]:
        return [tree.count("leaf=") for tree in model.get_dump()]

    def _types(self, split: Split) -> dict[str, Any]:
        coded, features = self.setup.categorical, range(split.features.shape[1])
        types = ["c" if feature in coded else "q" for feature in features]
        return {"feature_types": types, "enable_categorical": True} if coded else {}

    def _matrix(self, split: Split, reference: Any = None) -> Any:
        return xgboost.QuantileDMatrix(
            split.features,
            split.labels,
            group=split.query_sizes,
            ref=reference,
            max_bin=self.setup.scenario.max_bin,
            **self._types(split),
            nthread=self.setup.threads,
        )
