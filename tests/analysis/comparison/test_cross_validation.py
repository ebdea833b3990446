from dataclasses import replace

import numpy as np
import pytest

from stages.analysis.cross_validation import FoldParams, deal_folds, take_fold
from stages.analysis.cross_validation.folds import subset
from stages.core.errors import UserError
from stages.core.types import Dataset, Queries, Schema, SparseRows, Targets
from stages.model import model_digest
from stages.training import Settings, train
from tests.analysis.comparison.runs import run, write_table


def test_folds_are_even_and_follow_the_ids():
    ids = np.array([f"q{n}" for n in range(23)])
    targets = Targets(23, None, Queries(np.arange(24), ids))
    folds = deal_folds(targets, FoldParams())
    assert sorted(np.bincount(folds)) == [4, 4, 5, 5, 5]
    backwards = replace(targets, queries=Queries(np.arange(24), ids[::-1]))
    assert deal_folds(backwards, FoldParams())[::-1].tolist() == folds.tolist()
    assert deal_folds(targets, FoldParams(split_seed=1)).tolist() != folds.tolist()
    with pytest.raises(UserError, match="has 23 queries"):
        deal_folds(targets, FoldParams(24))


def test_a_subset_keeps_whole_queries_of_sparse_rows(backend):
    put, get = backend.to_device, backend.to_host
    entries = put(np.int32([0, 1, 2, 0, 1])), put(np.float32([1, 2, 3, 4, 5]))
    features = SparseRows(put(np.int64([0, 2, 3, 3, 5])), *entries, (4, 3), True)
    queries = Queries(np.int64([0, 1, 2, 4]), np.int64([7, 8, 9]), np.float32([1, 2, 3]))
    margins = put(np.float32([[1, 2, 3, 4], [5, 6, 7, 8]]))
    targets = Targets(4, put(np.float32([0, 1, 2, 3])), queries, base_margin=margins)
    data = Dataset(features, targets, Schema(("a", "b", "c")))
    part = subset(data, np.array([True, False, True]), backend)
    assert get(part.features.starts).tolist() == [0, 2, 2, 4]
    assert get(part.features.values).tolist() == [1, 2, 4, 5]
    assert get(part.targets.labels).tolist() == [0, 2, 3]
    assert get(part.targets.base_margin).tolist() == [[1, 3, 4], [5, 7, 8]]
    assert part.targets.queries.starts.tolist() == [0, 1, 3]
    assert part.targets.queries.weights.tolist() == [1, 3]


def test_both_devices_give_the_same_models(cpu, cuda):
    rng = np.random.default_rng(0)
    rows, labels = rng.random((120, 3), np.float32), rng.integers(3, size=120).astype(np.float32)

    def digest_on(backend):
        targets = Targets(120, backend.to_device(labels), Queries(np.arange(0, 121, 10)))
        data = Dataset(backend.to_device(rows), targets, Schema(("a", "b", "c")))
        fold = take_fold(data, deal_folds(targets, FoldParams(2)), 1, backend)
        return model_digest(train(fold.train, Settings(rounds=2), backend).model)

    assert digest_on(cpu) == digest_on(cuda)


SEEN = []


def fitted(data: Dataset) -> Schema:
    """Stands for a user's stage that learns from the rows."""
    SEEN.append(data.targets.rows)
    return data.schema


@pytest.mark.parametrize("reader", ["initial", "valid", "boost.body.grow"])
def test_a_user_s_stage_never_sees_the_fold_that_is_left_out(reader, tmp_path):
    SEEN.clear()
    train, valid = (write_table(tmp_path / f"{seed}.csv", seed) for seed in (0, 1))
    run(
        tmp_path,
        *("pipeline=cv", "cv.folds=4", "rounds=1", f"data.train={train}", f"data.valid={valid}"),
        f"+pipeline.nodes.mine={{stage:{__name__}.fitted,inputs:{{data:train}}}}",
        f"pipeline.nodes.{reader}.inputs.schema=mine",
    )
    assert SEEN == [300] * 4


def test_a_fold_equals_a_run_on_files_split_by_hand(tmp_path):
    table = write_table(tmp_path / "all.csv", 0)
    settings = [
        "rounds=5",
        "metrics=[ndcg@5]",
        "tree.max_depth=3",
        "sampling.subsample=0.8",
        "seed=3",
    ]
    summary = run(tmp_path, "pipeline=cv", "cv.folds=4", f"data.train={table}", *settings)
    header, *lines = table.read_text().splitlines()
    ids = np.array([f"q{n}" for n in range(40)])
    folds = deal_folds(Targets(400, None, Queries(np.arange(0, 401, 10), ids)), FoldParams(4))
    for name, chosen in ("train", folds != 1), ("test", folds == 1):
        kept = np.array(lines)[chosen.repeat(10)]
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *kept]))
    files = [f"data.{name}={tmp_path}/{name}.csv" for name in ("train", "test")]
    by_hand = run(tmp_path, *files, *settings)
    assert summary["model_digests"][1] == by_hand["model_digest"]
    assert summary["metrics"]["fold_2"] == by_hand["metrics"]["test"]
    by_fold = [summary["metrics"][f"fold_{n}"]["ndcg@5"] for n in (1, 2, 3, 4)]
    assert summary["metrics"]["held_out"]["ndcg@5"] == pytest.approx(np.mean(by_fold))


def test_two_cross_validations_compare_over_every_query(tmp_path):
    common = ["pipeline=cv", f"data.train={write_table(tmp_path / 'all.csv', 0)}", "rounds=8"]
    deep, shallow = (run(tmp_path, *common, f"tree.max_depth={d}")["run_id"] for d in (4, 1))
    found = run(tmp_path, "pipeline=compare", f"model={deep}", f"baseline={shallow}")["comparison"]
    assert (found["split"], found["queries"]) == ("held_out", 40)
    assert next(iter(found["metrics"].values()))["interval"][0] > 0


def test_only_validation_data_stops_a_fold_early(tmp_path):
    train, valid = (write_table(tmp_path / f"{seed}.csv", seed) for seed in (0, 1))
    common = ["pipeline=cv", f"data.train={train}", "rounds=60", "early_stopping_rounds=2"]
    assert run(tmp_path, *common, "cv.folds=2")["data"]["fold_1"]["rounds"] == 60
    stopped = run(tmp_path, *common, f"data.valid={valid}")
    assert stopped["data"]["fold_1"]["rounds"] < 60
    assert "valid" in stopped["stages"], "it is read once, for all the folds"


def test_an_initial_model_is_refused(tmp_path):
    with pytest.raises(UserError, match="Unset init_model"):
        run(tmp_path, "pipeline=cv", "init_model=0123abcd")
