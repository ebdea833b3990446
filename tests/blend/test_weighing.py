import numpy as np
import pytest
from numpy.testing import assert_allclose

from pipelines.replay import replay
from stages.blend.weighing import chosen_weights
from stages.core.errors import UserError
from stages.core.types import Evaluation
from tests.blend.test_blending import ALONE, RMSE, scores, spread

# One split of one feature, however many rounds it gets.
POOR = {"tree": {"max_depth": 1}, "sampling": {"features": ["c"]}}
CHOSEN = {"blend.members": {"rmse": RMSE, "poor": POOR}, "blend.choose_weights": True}
HELD_BACK = {"data.valid": None, "stopping.holdout": 0.5}
SWINGS = np.resize([0.1, -0.1], 100)


def measured(values, **facts):
    return Evaluation({"ndcg@10": 0}, {"ndcg@10": np.asarray(values, float)}, **facts)


def weights(first, second, given=(1, 1), **facts):
    found = {"a": measured(first, **facts), "b": measured(second, **facts)}
    return [*chosen_weights(dict(zip("ab", given, strict=True)), found).values()]


def says(run):
    return {name: own["weight"] for name, own in run.summary["blend_members"].items()}


@pytest.mark.parametrize(("errors", "merit"), [(0, 1), (1, 2 / 3), (2, 1 / 3), (3.1, 0), (50, 0)])
def test_a_weight_falls_to_nothing_at_three_standard_errors_behind(errors, merit):
    # Each is 0.1 from their mean on every query, so a standard error is 0.01.
    assert_allclose(weights(SWINGS, -SWINGS - errors / 100, given=(5, 2)), [5, 2 * merit])


def test_queries_beyond_a_thousand_prove_no_smaller_gap():
    thousand, more = (np.tile(SWINGS, times) for times in (10, 300))
    assert 0.1 < weights(thousand, -thousand - 0.005)[1] < 0.9
    assert_allclose(weights(more, -more - 0.005), weights(thousand, -thousand - 0.005))


@pytest.mark.parametrize(
    "facts",
    [{"has_relevant": np.arange(200) < 100}, {"query_weights": 7.0 * (np.arange(200) < 100)}],
)
def test_queries_that_do_not_count_change_nothing(facts):
    first, second = np.append(SWINGS, [0] * 100), np.append(-SWINGS - 0.01, [1] * 100)
    assert_allclose(weights(first, second, **facts), [1, 2 / 3])


def test_a_member_that_is_behind_on_every_query_alike_gets_nothing():
    assert weights([1.0] * 64, [0.5] * 64) == [1, 0]


@pytest.mark.parametrize(
    ("first", "second", "facts"),
    [
        ([1, 0], [0, 1], {"has_relevant": np.zeros(2, bool)}),
        ([0.5, 1], [0.5, 1], {}),
        ([1], [0], {}),
    ],
    ids=["no relevant row", "equal", "one query"],
)
def test_without_evidence_the_weights_stay_as_given(first, second, facts):
    assert weights(first, second, (1, 3), **facts) == [1, 3]


def test_a_hopeless_member_is_left_out_and_the_rest_count_by_their_weights(run, log):
    blended, members = run(CHOSEN), [run(), run(ALONE)]
    main, rmse, poor = says(blended).values()
    assert poor == 0 < min(main, rmse) < max(main, rmse) == 1
    factors = np.array([main, rmse]) / [spread(scores(each, log)) for each in members]
    expected = factors / factors.sum() @ [scores(each, log, "test") for each in members]
    assert_allclose(scores(blended, log, "test"), expected, atol=1e-5)
    assert blended.summary["rounds"] == sum(each.summary["best_round"] + 1 for each in members)
    assert blended.summary["blend"].endswith("; left out: poor")
    assert replay(str(blended.folder), {"threads": 1}).difference is None


def test_the_first_member_may_be_left_out_too(run, log):
    good = RMSE | {"sampling": {"features": None}}
    blended = run(CHOSEN | {"sampling.features": ["c"], "blend.members": {"rmse": good}})
    assert says(blended) == {"main": 0, "rmse": 1}
    np.testing.assert_array_equal(scores(blended, log), scores(run(ALONE), log))


def test_the_test_data_has_no_say(run):
    assert run(CHOSEN | {"data.test": None}).model_digest == run(CHOSEN).model_digest


def test_without_validation_data_all_members_hold_back_the_queries_that_judge_them(run):
    # It would win by far on any query that it had trained on.
    deep = {
        "tree": {"max_depth": 12, "learning_rate": 1, "min_child_weight": 0, "reg_lambda": 0.01}
    }
    members = {"deep": deep | {"sampling": {"features": ["c"]}}, "rmse": RMSE}
    found = says(run(CHOSEN | HELD_BACK | {"blend.members": members}))
    assert found["deep"] == 0 < found["main"]


@pytest.mark.parametrize(
    ("own", "key"),
    [
        ({"stopping": {"part": 1}}, "stopping.part"),
        ({"early_stopping_rounds": None}, "early_stopping_rounds"),
        ({"objective": {"ndcg_exp_gain": False}}, "objective.ndcg_exp_gain"),
    ],
)
def test_a_member_that_would_be_judged_otherwise_is_refused(run, own, key):
    with pytest.raises(UserError, match=rf"blend\.members\.odd\.{key}: .*choose_weights=false"):
        run(CHOSEN | {"blend.members": {"odd": own}})


@pytest.mark.parametrize("own", [{"early_stopping_rounds": None}, {"metrics": ["rmse", "ndcg"]}])
def test_a_run_that_cannot_choose_weights_says_so(run, own):
    blended = run(CHOSEN | own)
    assert {*says(blended).values()} == {1}
    assert "weights as given" in blended.summary["blend"]


def test_members_that_continue_a_model_keep_their_weights_and_their_own_queries(run):
    continued = CHOSEN | HELD_BACK | {"init_model": run({"rounds": 1})}
    given = run(continued | {"blend.choose_weights": False})
    assert run(continued).model_digest == given.model_digest


def test_the_tuner_gives_a_starting_blend_its_weights_once(run, monkeypatch, tmp_path):
    search = {"pipeline": "tune", "tune.trials": 1, "tune.min_queries": 1, "rounds": 2}
    members = {"rmse": RMSE | {"rounds": 20}, "poor": POOR}
    tuned = run(CHOSEN | search | {"blend.members": members})
    found = says(tuned)
    assert found.keys() == {"main", "rmse"}
    assert found["rmse"] > found["main"]
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments/won.yaml").write_text((tuned.folder / "experiment.yaml").read_text())
    monkeypatch.chdir(tmp_path)
    assert says(run(search, "won")) == found
