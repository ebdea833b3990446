"""LightGBM, and Falcata, which has its API."""

import importlib
import importlib.util
import re
from typing import Any

from experiments.benchmarks.cases import NDCG_CUTOFF, TOP_PAIRS
from experiments.benchmarks.trainers.base import Setup, Trainer
from experiments.benchmarks.workloads import Split
from stages.core.stage import Array


class LightgbmTrainer(Trainer):
    def __init__(self, setup: Setup, library: str, quant_mode: str) -> None:
        super().__init__(setup)
        self._library = importlib.import_module(library)
        self.version = self._library.__version__
        scenario = setup.scenario
        constrained = scenario.monotone_constraints or scenario.interaction_constraints
        if constrained or scenario.sampled_pairs or setup.classes != 2:
            raise SystemExit(f"This case is not set up for {library}. Leave it out of --trainers.")
        self._params: dict[str, Any] = {
            "device_type": setup.backend.name,
            "num_threads": setup.threads or 0,
            "verbosity": -1,
            "max_bin": scenario.max_bin - 1,  # their default, and their usual match for 256
            "learning_rate": 0.1,
            "num_leaves": scenario.max_leaves or 2**scenario.max_depth,
            "max_depth": scenario.max_depth or -1,
            "min_data_in_leaf": 1,
            "min_sum_hessian_in_leaf": 1,
            "lambda_l2": 1,
            "bagging_fraction": scenario.subsample,
            "bagging_freq": int(scenario.subsample < 1),
            "feature_fraction": scenario.colsample_bytree,
            "objective": "binary",
        }
        if setup.ranks:
            self._params |= {
                "objective": "lambdarank",
                "lambdarank_truncation_level": TOP_PAIRS,
                "lambdarank_norm": True,
                "eval_at": [NDCG_CUTOFF],
            }
        if not scenario.validates:
            self._params["metric"] = "None"
        if quant_mode:
            self._params["quant_mode"] = quant_mode

    def build(self, train: Split, valid: Split | None) -> Any:
        dataset = self._dataset(train)
        return dataset, [self._dataset(valid, dataset)] if valid else None

    def train(self, built: Any, rounds: int) -> Any:
        dataset, watched = built
        # Keeping the booster spares them a round trip through the model's text.
        return self._library.train(
            self._params, dataset, rounds, valid_sets=watched, keep_training_booster=True
        )

    def scoring_input(self, split: Split) -> Any:
        """Falcata scores on the GPU only through cuML."""
        if importlib.util.find_spec("cuml"):
            return split.features
        return self.setup.backend.to_host(split.features)

    def score(self, model: Any, rows: Any) -> Array:
        return model.predict(rows, raw_score=True, num_threads=self.setup.threads or 0)

    def leaves(self, model: Any) -> list[int]:
        return list(map(int, re.findall(r"^num_leaves=(\d+)", model.model_to_string(), re.M)))

    def _dataset(self, split: Split, reference: Any = None) -> Any:
        return self._library.Dataset(
            split.features,
            split.labels,
            group=split.query_sizes,
            reference=reference,
            categorical_feature=list(self.setup.categorical) or "auto",
            params=self._params,
        ).construct()
