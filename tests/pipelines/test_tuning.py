import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import rankline
from pipelines.config import compose
from pipelines.job import run_pipeline
from pipelines.tuning import trainer
from pipelines.tuning.trainer import peak

TUNE = {
    "pipeline": "tune",
    "data.train": "tiny.txt",
    "device": "cpu",
    "tune.trials": 12,
    "tune.max_rounds": 80,
}
OWN = """
from stages.core.backend import Backend
from stages.core.types import Cuts, Dataset
from stages.cuts import CutParams, quantile_cuts

CALLS = []

def coarse_cuts(data: Dataset, params: CutParams, backend: Backend) -> Cuts:
    CALLS.append(data.targets.rows)
    return quantile_cuts(data, CutParams(max_bin=3), backend)
"""


@pytest.fixture(autouse=True)
def _here(tiny, tmp_path, monkeypatch):
    (tmp_path / "tuned_parts.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("tuned_parts", None)


def tune(**changes):
    return rankline.run("ltr_ndcg", TUNE | {k.replace("__", "."): v for k, v in changes.items()})


def trials(run):
    found = json.loads((run.folder / "trials.json").read_text())["trials"]
    return [{key: value for key, value in trial.items() if key != "seconds"} for trial in found]


def test_the_run_is_that_of_the_best_trial_and_its_experiment_trains_it_again(tmp_path):
    swapped = {"pipeline__nodes__cuts__stage": "tuned_parts.coarse_cuts"}
    run = tune(data__valid="held_out.txt", tune__min_queries=20, **swapped)
    found, tuning = trials(run), run.summary["tuning"]
    best = max(found, key=lambda trial: trial["score"])
    assert (tuning["best_trial"], found[0]["settings"]) == (best["number"], {})
    assert run.metrics["valid"]["ndcg@10"] == pytest.approx(best["score"], abs=1e-12)
    assert {"finished", "pruned"} == {trial["state"] for trial in found}
    against = tuning["against_start"]
    assert (against["model"], against["baseline"]) == pytest.approx(
        (best["score"], found[0]["score"])
    )
    assert against["interval"][0] < against["difference"] < against["interval"][1]
    low, high = against["interval"]
    assert tuning["verdict"].startswith("No clear difference") == (
        low <= 0 <= high or against["p_value"] > 0.05
    )
    # The user's stage ran once for all the trials, and once for the winner.
    assert sys.modules["tuned_parts"].CALLS == [200, 200]

    (tmp_path / "experiments").mkdir()
    shutil.copy(run.folder / "experiment.yaml", "experiments/won.yaml")
    again = rankline.run("won", {"device": "cpu", "cache.enabled": False})
    assert (again.model_digest, again.metrics) == (run.model_digest, run.metrics)
    assert "search" not in run.config["pipeline"]


def test_a_killed_search_resumes_to_the_result_of_an_unbroken_one(monkeypatch):
    whole, curves, started = tune(home="other"), trainer.Trainer.curves, []

    def dying(self, *arguments):
        started.append(arguments)
        if len(started) == 11:
            raise KeyboardInterrupt
        return curves(self, *arguments)

    monkeypatch.setattr(trainer.Trainer, "curves", dying)
    with pytest.raises(KeyboardInterrupt):
        tune()
    resumed = tune(threads=1)
    assert (resumed.summary["tuning"]["resumed_trials"], len(started)) == (10, 13)
    assert (trials(resumed), resumed.model_digest) == (trials(whole), whole.model_digest)
    assert tune(tune__trials=2, seed=1).summary["tuning"]["resumed_trials"] == 0


@pytest.mark.parametrize(
    ("moment", "kept"), [("__init__", 0), ("curves", 0), ("verdict", 2)], ids=str
)
def test_a_file_replaced_during_a_search_is_an_error_and_leaves_no_stale_trial(
    moment, kept, tmp_path, monkeypatch
):
    usual = getattr(trainer.Trainer, moment)

    def then_replaced(*arguments):
        result = usual(*arguments)
        shutil.copy("held_out.txt", "new.txt")
        Path("new.txt").replace("tiny.txt")
        return result

    with monkeypatch.context() as patch:
        patch.setattr(trainer.Trainer, moment, then_replaced)
        with pytest.raises(rankline.UserError, match=r"tiny\.txt changed during the run"):
            tune(tune__trials=2, rounds=2, tune__max_rounds=2)
    assert len(list(tmp_path.glob("runs/searches/*/*.json"))) == kept
    again = tune(tune__trials=2, rounds=2, tune__max_rounds=2)
    assert again.summary["tuning"]["resumed_trials"] == 0


def test_test_data_is_not_read_until_the_winner_is_chosen(tmp_path):
    (tmp_path / "broken.txt").write_text("1 qid:1 1:oops\n")
    with pytest.raises(rankline.UserError, match=r"broken\.txt"):
        tune(tune__trials=2, data__test="broken.txt")
    assert len(list(tmp_path.glob("runs/searches/*/*.json"))) == 2


@pytest.mark.parametrize(
    ("least", "scored_on"),
    [
        (25, "20 validation queries and 7 training queries in 1 of 3 folds"),
        (1000, "20 validation queries and 20 training queries in 3 of 3 folds"),
    ],
)
def test_folds_make_up_for_a_small_validation_set(least, scored_on):
    run = tune(tune__trials=2, data__valid="held_out.txt", tune__min_queries=least)
    assert run.summary["tuning"]["scored_on"] == scored_on


def test_a_continued_model_is_never_scored_on_folds_that_it_may_have_seen():
    earlier = tune(tune__trials=1).folder
    run = tune(tune__trials=2, init_model=earlier, data__valid="held_out.txt")
    assert run.summary["tuning"]["scored_on"] == "20 validation queries"
    with pytest.raises(rankline.UserError, match=r"init_model needs data\.valid"):
        tune(tune__trials=2, init_model=earlier)


def test_patience_ends_every_trial_but_that_of_the_starting_settings():
    found = trials(tune(tune__trials=2, tune__patience=1, tune__max_rounds=200, rounds=200))
    assert len(found[1]["curve"]) < len(found[0]["curve"]) == 200


@pytest.mark.parametrize(("smoothing", "found"), [(0, (6, 9.0)), (0.5, (14, 7.0))])
def test_smoothing_prefers_a_plateau_to_one_lucky_round(smoothing, found):
    assert peak(np.array([1.0] * 5 + [9, 1] + [7] * 7 + [1] * 2), smoothing) == found


def test_a_budget_of_seconds_always_tries_the_starting_settings():
    run = tune(tune__trials=None, tune__seconds=1e-6)
    assert [trial["state"] for trial in trials(run)] == ["finished"]
    assert run.summary["tuning"]["against_start"]["difference"] == 0


def test_a_loss_is_minimised_under_the_starting_objective():
    run = tune(tune__trials=4, objective__name="reg:squarederror", metrics=["rmse"])
    found = trials(run)
    assert run.summary["tuning"]["best_trial"] == min(found, key=lambda t: t["score"])["number"]
    assert run.config["objective"]["name"] == "reg:squarederror"
    assert not any(trial["error"] for trial in found)


def test_a_trial_with_settings_that_are_refused_fails_alone():
    found = trials(
        tune(
            tune__trials=6,
            tune__space__tree__max_depth=None,
            **{"+tune__space__tree__max_leaves": [-1, 0]},
        )
    )
    failed = [trial for trial in found if trial["state"] == "failed"]
    assert 0 < len(failed) < 5
    assert all("tree.max_leaves must be 0 or more" in trial["error"] for trial in failed)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("tune.trials=0", "tune.trials must be at least 1"),
        ("+tune.space.tree.depth=[1,2]", "unknown key tree.depth"),
        ("+tune.space.data.absent=[zero,missing]", "cannot vary data.absent"),
        ("+tune.space.rounds=[1,2]", "cannot vary rounds"),
        ("tune.space.tree.max_depth=4", "must be a list of choices"),
        ("tune.space.tree.reg_lambda.low=0", "above 0 if log is true"),
        ("cluster=dask", "cannot be distributed"),
    ],
)
def test_a_mistake_is_named_before_any_trial(word, message):
    with pytest.raises(rankline.UserError, match=message):
        run_pipeline(
            compose(["pipeline=tune", "data.train=tiny.txt", "tracking.enabled=false", word])
        )


def test_the_trials_are_children_of_the_run_in_mlflow():
    import mlflow

    from pipelines.records.tracking.trials import log_trials

    run = tune(tune__trials=3, tracking__enabled=True)
    client = mlflow.MlflowClient(run.summary["tracking"]["uri"])
    experiment = client.get_run(run.run_id).info.experiment_id
    children = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{run.run_id}'")
    logged = {c.info.run_name.split()[1]: c.data.metrics["tuning.ndcg_at_10"] for c in children}
    assert logged == {str(trial["number"]): trial["score"] for trial in trials(run)}

    stored, parent = Path(__file__).parent / "stored/trials_v1.json", client.create_run(experiment)
    for _ in range(2):
        log_trials(client, parent.info.run_id, json.loads(stored.read_text()))
    children = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert sorted((c.info.run_name, c.info.status, c.data.params) for c in children) == [
        ("trial 0 (winner)", "FINISHED", {}),
        ("trial 1 (dropped)", "FINISHED", {"tree.max_depth": "3"}),
        ("trial 2", "FAILED", {"tree.max_depth": "-1"}),
    ]
    [dropped] = (child for child in children if child.data.tags["state"] == "pruned")
    assert dropped.data.tags["mlflow.note.content"].startswith("**Dropped early")
