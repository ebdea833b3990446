"""Rankline, through the entry point for arrays."""

from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from experiments.benchmarks.trainers.base import Setup, Trainer
from experiments.benchmarks.workloads import Split
from stages import training
from stages.core.stage import Array
from stages.core.types import Dataset
from stages.cuts import CutParams
from stages.evaluation import EvaluationParams
from stages.growth import TreeParams
from stages.ingest.arrays import from_arrays
from stages.model.predict import predict
from stages.objective import ObjectiveParams
from stages.sampling import SamplingParams


class RanklineTrainer(Trainer):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        installed = metadata.distributions(name="rankline")
        self.version = next((package.version for package in installed), "from source")
        self.settings = training.Settings(
            cuts=CutParams(max_bin=setup.scenario.max_bin),
            objective=ObjectiveParams(name=setup.objective, **setup.objective_options),
            sampling=SamplingParams(**setup.sampling),
            tree=TreeParams(**setup.tree),
            evaluation=EvaluationParams(metrics=(setup.metric,)),
        )

    def build(self, train: Split, valid: Split | None) -> Any:
        data = self._dataset(train)
        pages = training.prepare(data, self.settings.cuts, self.setup.backend)
        return data, pages, self._dataset(valid) if valid else None

    def train(self, built: Any, rounds: int) -> Any:
        data, pages, valid = built
        settings = replace(self.settings, rounds=rounds)
        return training.train(data, settings, self.setup.backend, valid, pages).model

    def scoring_input(self, split: Split) -> Any:
        return self._dataset(split)

    def score(self, model: Any, rows: Any) -> Array:
        return predict(model, rows, self.setup.backend).margins

    def leaves(self, model: Any) -> list[int]:
        return ((np.diff(model.forest.node_starts) + 1) // 2).tolist()

    def _dataset(self, split: Split) -> Dataset:
        backend = self.setup.backend
        return from_arrays(
            split.features,
            split.labels,
            backend=backend,
            group=split.query_sizes,
            categorical=self.setup.categorical,
            absent="missing",
        )
