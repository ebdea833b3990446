"""Seeded queries for the tests of ordering, objectives and metrics."""

import json
import warnings
from dataclasses import dataclass

import numpy as np

from stages.core.rng import Streams
from stages.core.stage import Clock
from stages.core.types import Queries, Scores, Targets
from stages.evaluation import EvaluationParams, evaluate
from stages.objective import ObjectiveParams, define_task, gradients

AROUND_CHUNKS = (1, 2, 5, 31, 32, 33, 64, 65, 150)


@dataclass
class Rows:
    scores: np.ndarray
    labels: np.ndarray
    starts: np.ndarray | None = None
    weights: np.ndarray | None = None
    query_weights: np.ndarray | None = None
    positions: np.ndarray | None = None
    propensities: np.ndarray | None = None

    def targets(self, backend, **more):
        queries = None if self.starts is None else Queries(self.starts, None, self.query_weights)
        weights = None if self.weights is None else backend.to_device(self.weights, np.float32)
        labels = backend.to_device(self.labels, np.float32)
        positions = None if self.positions is None else backend.to_device(self.positions, np.int32)
        if self.propensities is not None:
            more["propensities"] = backend.to_device(self.propensities, np.float32)
        return Targets(len(self.labels), labels, queries, weights, positions, **more)

    def margins(self, backend):
        return Scores(backend.to_device(np.atleast_2d(self.scores).copy(), np.float32))

    def task(self, backend, **options):
        return define_task(self.targets(backend), ObjectiveParams(**options), backend)

    def bind_gradients(self, backend, scores, **options):
        clock, params = Clock(backend.zeros(1, np.int64)), ObjectiveParams(**options)
        task = self.task(backend, **options)
        return gradients(scores, self.targets(backend), task, params, backend, clock, Streams(0))

    def gradients(self, backend, **options):
        bound = self.bind_gradients(backend, self.margins(backend), **options)
        return backend.to_host(run(bound).pairs)[0]

    def evaluate(self, backend, *metrics, rules=None, **options):
        """Ties keep their order unless `rules` say otherwise, as the references' do."""
        rules = {"ties": "input"} | (rules or {})
        task, params = self.task(backend, **options), EvaluationParams(metrics, **rules)
        return evaluate(self.margins(backend), self.targets(backend), task, params, backend)

    def xgboost(self, xgboost, **settings):
        """A booster without trees, and a matrix whose margins are the scores."""
        rows = np.arange(len(self.labels))[:, None]
        matrix = xgboost.DMatrix(rows, self.labels, nthread=1)
        matrix.set_base_margin(self.scores.T)
        if self.starts is not None:
            matrix.set_group(np.diff(self.starts))
        for weights in (self.weights, self.query_weights):
            if weights is not None:
                matrix.set_weight(weights)
        return xgboost.Booster({"nthread": 1, **settings}, [matrix]), matrix

    def xgboost_gradients(self, xgboost, **settings):
        """XGBoost hides its gradients, but refreshing a tree with a leaf for each row shows them.

        A leaf's cover is its row's hessian, and its value is -gradient / (hessian + 1).
        """
        rows = len(self.labels)
        booster, matrix = self.xgboost(xgboost, min_child_weight=0, **settings)
        grower = {"tree_method": "exact", "max_depth": 30, "reg_lambda": 0, "nthread": 1}
        ladder = xgboost.DMatrix(np.arange(rows)[:, None], np.arange(rows))
        tree = json.loads(xgboost.train(grower, ladder, 1).save_raw("json"))
        booster.update(matrix, 0)
        model = json.loads(booster.save_raw("json"))
        model["learner"]["gradient_booster"] = tree["learner"]["gradient_booster"]
        grown = model["learner"]["gradient_booster"]["model"]["trees"][0]
        booster.load_model(bytearray(json.dumps(model), "utf-8"))
        leaves = booster.predict(ladder, pred_leaf=True).astype(int).ravel()
        assert len(set(leaves)) == rows == (len(grown["parents"]) + 1) // 2
        refresh = {"process_type": "update", "updater": "refresh", "eta": 1}
        with warnings.catch_warnings(action="ignore"):
            booster = xgboost.train(
                {**settings, **refresh, "min_child_weight": 0, "nthread": 1},
                matrix,
                1,
                xgb_model=booster,
            )
        model = json.loads(booster.save_raw("json"))
        (refreshed,) = model["learner"]["gradient_booster"]["model"]["trees"]
        hessians = np.array(refreshed["sum_hessian"])[leaves]
        values = np.array(refreshed["split_conditions"])[leaves]
        return np.column_stack([-values * (hessians + 1), hessians])


def run(bound):
    for step in bound.steps:
        step()
    return bound.output


def graded(sizes=AROUND_CHUNKS, spread=1.0, seed=0):
    """Grades 0 to 4, and scores of which about a third are tied."""
    random = np.random.default_rng(seed)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    scores = random.normal(size=starts[-1])
    scores = np.where(random.random(len(scores)) < 0.3, scores.round(), scores) * spread
    labels = random.choice(5, len(scores), p=[0.5, 0.3, 0.1, 0.06, 0.04])
    return Rows(scores.astype(np.float32), labels.astype(np.float32), starts)


def binary(rows=3000, seed=0):
    random = np.random.default_rng(seed)
    scores = random.normal(0, 2, rows).astype(np.float32)
    return Rows(scores, (random.random(rows) < 0.3).astype(np.float32))


def some_weights(count, seed=1):
    return np.random.default_rng(seed).uniform(0.2, 3, count).astype(np.float32)
