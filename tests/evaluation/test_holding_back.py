from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import rankline
from stages.core.types import Queries, Targets, Task
from stages.evaluation import StoppingParams, best_round, early_stopping, hold_back

RANKER = Task("rank:ndcg", np.zeros(1, np.float32))
HOLDING = StoppingParams(early_stopping_rounds=5, holdout=0.2)


def targets(queries):
    return Targets(2 * queries, np.zeros(2 * queries), Queries(2 * np.arange(queries + 1)))


def test_the_parts_share_out_the_queries_evenly(cpu):
    parts = [hold_back(targets(500), None, RANKER, replace(HOLDING, part=n), cpu) for n in range(5)]
    held = np.array([part.watched.queries.weights for part in parts])
    assert (held.sum(axis=0) == 1).all()
    assert np.abs(held.reshape(5, 5, 100).sum(axis=2) - 20).max() <= 2
    assert (parts[0].is_fitted == 1 - held[0].repeat(2)).all()
    assert (parts[0].watched.weights == held[0].repeat(2)).all()


@pytest.mark.parametrize(
    "arguments",
    [
        (targets(500), targets(9), RANKER, HOLDING),
        (targets(1), None, RANKER, HOLDING),
        (targets(500), None, replace(RANKER, objective="reg:squarederror"), HOLDING),
        (targets(500), None, RANKER, replace(HOLDING, early_stopping_rounds=None)),
        (targets(500), None, RANKER, replace(HOLDING, holdout=None)),
    ],
)
def test_nothing_is_held_back_where_it_would_not_serve(cpu, arguments):
    assert hold_back(*arguments, cpu) is None


@pytest.mark.parametrize(
    "own",
    [
        {"objective.name": "rank:ndcg"},
        {"objective.name": "rank:yetirank", "sampling.subsample": 0.8},
        {"objective.name": "rank:query_rmse"},
        {"pipeline.nodes.boost.body.grads.inputs.targets": "train.targets or valid.targets"},
    ],
)
def test_held_back_labels_choose_the_round_and_shape_no_tree(cpu, tmp_path, own):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 2))
    rows = pl.DataFrame(x, ["a", "b"]).with_columns(qid=np.arange(800) // 8)
    labels = (x[:, 0] + rng.normal(size=800) > 0.5).astype(int)
    held = hold_back(targets(100), None, RANKER, HOLDING, cpu).watched.queries.weights.repeat(8)

    def trained(labels):
        rows.with_columns(label=labels).write_parquet(tmp_path / "log.parquet")
        settings = {"data.train": tmp_path / "log.parquet", "home": tmp_path, "device": "cpu"}
        settings |= own | {"stopping.holdout": 0.2, "rounds": 300}
        return rankline.load(rankline.run("ltr_ndcg", settings), "cpu")

    usual, reversed_ = trained(labels), trained(np.where(held, 1 - labels, labels))
    assert usual.num_boosted_rounds() == usual.best_iteration + 21 < 300
    assert usual.best_iteration != reversed_.best_iteration
    first = [each.predict(x, iteration_range=(0, 20)) for each in (usual, reversed_)]
    np.testing.assert_array_equal(*first)


def test_the_best_round_is_sought_from_the_least_number_on():
    history = [{"ndcg": value} for value in (0.9, 0.1, 0.2, 0.3, 0.3, 0.2, 0.1)]
    params = StoppingParams(early_stopping_rounds=2, min_rounds=3)
    assert (best_round(history, params), early_stopping(history, params)) == (3, 6)
    assert (best_round(history[:2], params), early_stopping(history[:2], params)) == (1, None)
    assert best_round(history, replace(params, min_rounds=1)) == 0
