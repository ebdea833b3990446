import threading

import numpy as np
import polars as pl
import pytest

import rankline
from pipelines.replay import replay
from stages.analysis.comparison.audit import STOPPED
from stages.core.loop import Loop
from stages.core.together import giving_way
from stages.growth.memory import planning

RMSE = {"objective": {"name": "rank:query_rmse"}, "tree": {"learning_rate": 0.3}, "rounds": 7}
ALONE = {"objective.name": "rank:query_rmse", "tree.learning_rate": 0.3, "rounds": 7}
BLEND = {"blend.members": {"rmse": RMSE}}


def scores(run, log, split="train", **named):
    rows = pl.read_parquet(log / f"{split}.parquet")
    return rankline.load(run, "cpu").predict(rows, **named).astype(np.float64)


def spread(values):
    lists = values.reshape(-1, 10)
    return np.sqrt(((lists - lists.mean(axis=1, keepdims=True)) ** 2).mean())


def centred(values):
    lists = values.reshape(-1, 10)
    return (lists - lists.mean(axis=1, keepdims=True)).ravel()


@pytest.mark.parametrize("weight", [1, 3])
def test_it_is_the_mean_of_its_members_each_scaled_by_its_spread(run, log, weight):
    blended = run({"blend.members": {"rmse": RMSE | {"weight": weight}}})
    members = [run(), run(ALONE)]
    factors = np.array([1, weight]) / [spread(scores(each, log)) for each in members]
    expected = factors / factors.sum() @ [scores(each, log, "test") for each in members]
    np.testing.assert_allclose(scores(blended, log, "test"), expected, atol=1e-5)
    trees = [each.summary["best_round"] + 1 for each in members]
    assert [own["trees"] for own in blended.summary["blend_members"].values()] == trees
    assert blended.summary["rounds"] == sum(trees)


@pytest.mark.filterwarnings("ignore:Give each category")
def test_it_exports_and_replays_as_any_forest_does(run, log, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    blended = run(BLEND | {"target_statistics.enabled": True})
    rankline.load(blended, "cpu").export(tmp_path / "model.json")
    rows = pl.read_parquet(log / "test.parquet")["a", "b", "c", "shop"].to_pandas()
    rows = xgboost.DMatrix(rows.astype({"shop": "category"}), enable_categorical=True)
    theirs = xgboost.Booster(model_file=tmp_path / "model.json").predict(rows)
    np.testing.assert_allclose(theirs, scores(blended, log, "test"), atol=1e-6)
    assert replay(str(blended.folder), {"threads": 1}).difference is None


def test_a_member_is_cached_by_itself(run):
    run(BLEND)
    stages = run({"blend.members": {"rmse": RMSE | {"tree": {"max_depth": 2}}}}).summary["stages"]
    assert [stages[n]["status"] for n in ("pages", "boost", "boost@rmse")] == [
        "cached",
        "cached",
        "ran",
    ]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("more", [{}, {"data.valid": None, "stopping.holdout": 0.2}])
def test_members_that_train_at_once_give_the_same_model(run, monkeypatch, device, more):
    settings = BLEND | more | {"cache.enabled": False, "relative.enabled": True}
    settings |= {"blend.max_trees": 5, "target_statistics.enabled": True}
    alone, threads, loop = run(settings), set(), Loop.run
    have_met = threading.Event()

    def noted(self, *arguments, **named):
        threads.add(threading.get_ident())
        if len(threads) > 1:
            have_met.set()
        # A CPU never waits for its rounds, so the first thread might do all the work.
        with giving_way(self._device):
            have_met.wait(20)
        return loop(self, *arguments, **named)

    monkeypatch.setattr(Loop, "run", noted)
    monkeypatch.setattr(planning, "is_gpu", lambda backend: True)
    assert run(settings | {"device": device}).model_digest == alone.model_digest
    assert len(threads) > 1


def test_a_member_that_cannot_split_changes_no_order(run, log):
    stuck = {"tree": {"min_child_weight": 1e9}}
    blended = run({"blend.members": {"stuck": stuck}})
    np.testing.assert_array_equal(scores(blended, log), scores(run(), log))


def test_members_that_continue_a_model_average_what_they_add(run, log):
    earlier = {"init_model": run({"rounds": 3}), "early_stopping_rounds": None}
    expected = np.mean([scores(run(earlier | own), log) for own in ({}, ALONE)], axis=0)
    np.testing.assert_allclose(scores(run(earlier | BLEND), log), expected, atol=1e-5)


def test_a_blend_that_is_worse_than_its_start_adds_nothing(run, log, tmp_path):
    earlier, rows = run(), pl.read_parquet(log / "train.parquet")
    rows.with_columns(label=2 - pl.col("label")).write_parquet(tmp_path / "reversed.parquet")
    misled = {"init_model": earlier, "data.train": tmp_path / "reversed.parquet"}
    assert run(BLEND | misled | {"stopping.min_rounds": 7}).model_digest == earlier.model_digest


def test_a_gate_knows_that_the_members_stopped_on_the_validation_data(run):
    assert STOPPED in run(BLEND | {"data.test": None, "data.baseline": "a"}).summary["result"]


def test_a_member_keeps_the_gains_and_drops_the_options_of_another_objective(run):
    shared = {"objective.label_gain": [0, 1, 9]}
    blended = run(BLEND | shared | {"objective.lambdarank_num_pair_per_sample": 3})
    reached = blended.summary["blend_members"]["rmse"]["valid ndcg@10"]
    assert reached == run(ALONE | shared).metrics["valid"]["ndcg@10"]


@pytest.mark.parametrize(
    "own", [{"objective.name": "reg:squarederror"}, {"objective.lambdarank_unbiased": True}]
)
def test_a_model_that_cannot_be_blended_is_trained_alone(run, own):
    summary = run(BLEND | own).summary
    assert summary["model_digest"] == run(own).model_digest
    assert "blend.members are left out" in summary["blend_warning"]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"main": {}}, "rename 'main'"),
        ({"x": {"cuts": {"max_bin": 8}}}, r"blend\.members\.x\.cuts"),
        ({"x": {"weight": 0}}, "weight must be above 0"),
        ({"x": 3}, r"blend\.members\.x must be a mapping"),
        ({"x": {"tree": {"max_dept": 2}}}, "member 'x'.*max_depth"),
        ({"x": {"objective": {"name": "rank:ndgc"}}}, "member 'x'.*rank:ndcg"),
        ({"x": {"objective": {"lambdarank_unbiased": True}}}, "would stay biased"),
        ({"x": {"objective": {"name": "binary:logistic"}}}, "must rank"),
    ],
)
def test_a_wrong_member_is_named(run, members, message):
    with pytest.raises(rankline.UserError, match=message):
        run({"blend.members": members})


def test_a_presets_members_can_be_changed_and_dropped(run):
    usual = {"rounds": 3, "data.valid": None, "blend.choose_weights": False}
    run(usual, "ltr_best")
    changes = {"blend.members.shallow_ndcg": None, "+blend.members.ndcg.rounds": 2}
    summary = run(usual | changes, "ltr_best").summary
    trees = {name: own["trees"] for name, own in summary["blend_members"].items()}
    unchanged = "main", "stumps", "shallow_yetirank", "shallow_pairwise", "random_ndcg"
    assert trees == dict.fromkeys(unchanged, 3) | {"ndcg": 2}
    assert summary["stages"]["boost@shallow_yetirank"]["status"] == "cached"
    with pytest.raises(rankline.UserError, match=r"ndcg\.rounds is not set so far.*write \+"):
        run({"blend.members.ndcg.rounds": 2}, "ltr_best")


def test_the_memory_plan_is_that_of_the_largest_member(run):
    deep = {"tree": {"max_depth": 14}}
    of_member, own, shallow = (
        run({"rounds": 1} | each).summary["memory_plan"]["estimated_bytes"]
        for each in ({"blend.members": {"x": deep}}, deep, {})
    )
    assert of_member == own > shallow


def test_folds_are_blends_too(run):
    folds = {"pipeline": "cv", "cv.folds": 2, "data.test": None, "rounds": 3}
    stages = run(folds | BLEND).summary["stages"]
    assert {"boost@rmse#1", "blend#2"} <= stages.keys()


def test_a_budget_is_met_by_a_student_that_scores_as_its_teacher(run, log):
    settings = BLEND | {"rounds": 60, "early_stopping_rounds": None}
    teacher, student = run(settings), run(settings | {"blend.max_trees": 30})
    assert rankline.load(student, "cpu").num_boosted_rounds() == 30
    assert student.summary["blend"] == (
        "30 trees, taught by 67: 60 of main (rank:ndcg, weight 50%) "
        "+ 7 of rmse (rank:query_rmse, weight 50%)"
    )
    taught, own = (centred(scores(each, log, "test")) for each in (teacher, student))
    assert np.std(own - taught) < 0.25 * np.std(taught)
    assert run(settings | {"blend.max_trees": 67}).model_digest == teacher.model_digest


def test_a_student_keeps_the_constraints_and_the_features(run):
    rules = {"tree.monotone_constraints": {"b": -1}, "sampling.features": ["a", "b"]}
    model = rankline.load(run(BLEND | rules | {"blend.max_trees": 4}), "cpu")
    assert model.get_score().keys() == {"a", "b"}
    rows = pl.DataFrame({"a": 0.5, "b": np.linspace(-3, 3, 50), "c": 0.0, "shop": "1s"})
    assert np.diff(model.predict(rows)).max() == 0


def test_the_tuner_returns_a_blend_where_that_does_better(run, monkeypatch, tmp_path):
    search = {"pipeline": "tune", "tune.trials": 4, "tune.max_rounds": 20, "tune.min_queries": 1}
    search |= {"seed": 1}
    blended, single = run(search), run(search | {"tune.blend": False})
    assert len(blended.summary["blend_members"]) > 1
    assert "blend" not in single.summary
    assert blended.metrics["valid"]["ndcg@10"] > single.metrics["valid"]["ndcg@10"]
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments/won.yaml").write_text((blended.folder / "experiment.yaml").read_text())
    monkeypatch.chdir(tmp_path)
    assert rankline.run("won", {"device": "cpu"}).model_digest == blended.model_digest


def test_the_tuner_keeps_a_starting_blend_that_no_trial_beats(run):
    poor = {"pipeline": "tune", "tune.trials": 2, "tune.min_queries": 1, "tune.max_rounds": 1}
    start = {"rounds": 1, "blend.members": {"rmse": RMSE | {"weight": 9, "rounds": 20}}}
    won = run(poor | start)
    assert won.model_digest == run(start).model_digest
    assert won.summary["tuning"]["settings"]["blend.members.rmse.rounds"] <= 20


def test_a_starting_blend_is_scored_without_stopping_on_the_folds_that_score_it(run):
    search = BLEND | {"pipeline": "tune", "tune.trials": 1, "data.valid": None, "rounds": 30}
    stopping, plain = (run(search | {"early_stopping_rounds": n}).summary for n in (5, None))
    assert stopping["tuning"]["against_start"] == plain["tuning"]["against_start"]
    assert stopping["model_digest"] == plain["model_digest"]


@pytest.mark.parametrize(
    ("settings", "tried"),
    [({}, False), ({"tune.lists": True}, True), ({"relative.enabled": True}, True)],
)
def test_the_tuner_tries_relative_features_only_if_allowed(run, settings, tried):
    search = {"pipeline": "tune", "tune.trials": 2, "tune.max_rounds": 2, "tune.min_queries": 1}
    assert ("relative.enabled" in run(search | settings).summary["tuning"]["start"]) == tried
