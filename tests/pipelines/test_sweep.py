"""Sweeps of the real pipeline, through the command."""

import json
from urllib.parse import parse_qs

import pytest

from tests.pipelines.commands import COMMAND, UNTRACKED, ran, run, summaries


def leaderboards(folder):
    paths = sorted(folder.glob("runs/sweeps/*/leaderboard.json"), key=lambda p: p.stat().st_mtime)
    return [json.loads(path.read_text()) for path in paths]


def times_built(folder, stage):
    return sum(stage in ran(summary) for summary in summaries(folder))


def test_a_failed_job_stops_no_other_and_a_rerun_does_only_what_is_missing(tmp_path, tiny):
    words = (
        tiny,
        UNTRACKED,
        "rounds=3",
        "-m",
        "data.valid=late.txt,held_out.txt",
        "tree.max_depth=1,3",
    )
    words += ("metrics=[rmse]", "objective.name=reg:squarederror", "hydra.sweeper.max_batch_size=1")
    done = run(tmp_path, *words)
    assert done.returncode == 1
    assert "2 of 4 jobs did not finish" in done.stderr
    assert "Traceback" not in done.stderr
    best, worst, *failed = leaderboards(tmp_path)[0]["jobs"]
    assert (best["metric"], best["score"] < worst["score"]) == ("valid.rmse", True)
    assert [(job["status"], "late.txt" in job["error"]) for job in failed] == [("failed", True)] * 2
    table = done.stdout.partition("Leaderboard\n")[2].splitlines()
    assert table[0].split() == ["valid.rmse", "data.valid", "tree.max_depth", "status", "run"]
    assert table[1].split()[2::3] == [f"{best['score']:.4f}", "finished"]

    rows = (tmp_path / "held_out.txt").read_text().splitlines(keepends=True)
    (tmp_path / "late.txt").write_text("".join(rows[:100]))
    assert run(tmp_path, *words).returncode == 0
    assert (times_built(tmp_path, "boost"), times_built(tmp_path, "pages")) == (4, 1)


def test_joblib_s_workers_share_stages_and_a_parent_and_leak_no_password(tmp_path, tiny, server):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    from mlflow import MlflowClient

    uri = server.uri.replace("://", "://me:hunter2@")
    words = ("+experiment=sweep_joblib", tiny, "rounds=3", "threads=1", f"tracking.uri={uri}")
    done = run(tmp_path, *words, command=COMMAND)
    assert done.returncode == 0, done.stderr
    assert [times_built(tmp_path, stage) for stage in ("train", "pages", "boost")] == [1, 1, 4]

    [board], client = leaderboards(tmp_path), MlflowClient(server.uri)
    parent = client.get_run(board["run_id"]).info
    family = f"tags.mlflow.parentRunId = '{parent.run_id}'"
    children = [child.info for child in client.search_runs([parent.experiment_id], family)]
    assert [info.status for info in (parent, *children)] == ["FINISHED"] * 5
    assert "depth=4 learning_rate=0.3" in {info.run_name.split(" · ")[1] for info in children}
    page, _, query = board["comparison_page"].partition("?")
    assert page == f"{server.uri}/#/compare-runs"
    assert set(json.loads(parse_qs(query)["runs"][0])) == {info.run_id for info in children}
    assert board["comparison_page"] in done.stdout

    assert list(tmp_path.rglob("multirun.yaml"))
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "hunter2" not in written.decode(errors="replace") + done.stdout + done.stderr


def test_submitit_runs_each_job_and_its_files_hold_no_password(tmp_path, tiny):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "mine.yaml").write_text(
        "defaults: [sweep_submitit, _self_]\ntracking: {uri: 'http://me:hunter2@127.0.0.1'}"
    )
    words = ("+experiment=mine", tiny, UNTRACKED, "rounds=3", "tree.max_depth=2,3")
    done = run(tmp_path, *words, command=COMMAND)
    assert done.returncode == 0, done.stderr
    assert [job["status"] for job in leaderboards(tmp_path)[0]["jobs"]] == ["finished"] * 2
    assert times_built(tmp_path, "pages") == 1
    written = [path for path in (tmp_path / "runs").rglob("*") if path.is_file()]
    assert ".pkl" in {path.suffix for path in written}
    assert not any(b"hunter2" in path.read_bytes() for path in written)


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_optuna_finds_the_best_job_whichever_way_it_is_set_to_go(direction, tmp_path, tiny):
    from omegaconf import OmegaConf

    words = ("+experiment=sweep_optuna", tiny, "data.valid=held_out.txt", UNTRACKED, "rounds=3")
    search = ("hydra.sweeper.n_trials=3", f"hydra.sweeper.direction={direction}")
    done = run(tmp_path, *words, *search, command=COMMAND)
    assert done.returncode == 0, done.stderr
    scores = [job["score"] for job in leaderboards(tmp_path)[0]["jobs"]]
    assert scores == sorted(set(scores), reverse=True)
    [results] = tmp_path.rglob("optimization_results.yaml")
    assert abs(OmegaConf.load(results).best_value) == scores[0]


def test_the_motpe_sampler_takes_the_key_of_hydras_plugin(tmp_path, tiny):
    words = ("+experiment=sweep_optuna", tiny, "data.valid=held_out.txt", UNTRACKED, "rounds=1")
    sampler = ("hydra/sweeper/sampler=motpe", "hydra.sweeper.sampler.n_ehvi_candidates=8")
    done = run(tmp_path, *words, *sampler, "hydra.sweeper.n_trials=1", command=COMMAND)
    assert done.returncode == 0, done.stderr


def test_a_search_in_which_every_job_fails_ends_in_a_short_message(tmp_path):
    words = ("+experiment=sweep_optuna", "data.train=absent.txt", "hydra.sweeper.n_trials=2")
    done = run(tmp_path, *words, UNTRACKED, command=COMMAND)
    assert "2 of 2 jobs did not finish" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "word",
    [
        "tracking.uri=http://me:hunter2@127.0.0.1:1/a?token=hunter2&b=c",
        "tracking.uri='http://me:hunter2,@127.0.0.1'",
        "tracking.uri=http://me:hunter2@${home}/x",
        "data.ignore=[s3://me:hunter2@a,b]",
    ],
)
def test_hydra_gets_a_credential_only_through_the_environment(word):
    from pipelines.config import bundled_settings, compose
    from pipelines.config.overrides import concealed_override, quoted_override

    concealed = concealed_override(quoted_override(word, bundled_settings()))
    assert "hunter2" not in concealed
    assert compose([concealed]) == compose([word])


def test_a_sweep_of_cross_validations_ranks_by_every_fold(tmp_path, tiny):
    words = ("pipeline=cv", "cv.folds=2", "rounds=2", "metrics=[ndcg@5]", "tree.max_depth=1,2")
    assert run(tmp_path, tiny, UNTRACKED, "-m", *words).returncode == 0
    scores = [summary["metrics"]["held_out"]["ndcg@5"] for summary in summaries(tmp_path)]
    jobs = leaderboards(tmp_path)[0]["jobs"]
    assert [job["score"] for job in jobs] == sorted(scores, reverse=True)


@pytest.mark.parametrize("password", ["hunter2,x", "my hunter2 x", "a(hunter2", "[hunter2]"])
@pytest.mark.parametrize("hosts", ["a", "ab"])
def test_a_sweep_neither_splits_nor_shows_a_password(password, hosts):
    from hydra.core.override_parser.overrides_parser import OverridesParser

    from pipelines.config import bundled_settings
    from pipelines.config.overrides import concealed_override, quoted_override

    uris = [f"http://me:{password}@{host}" for host in hosts]
    quoted = quoted_override(f"tracking.uri={','.join(uris)}", bundled_settings(), is_sweep=True)
    parsed = OverridesParser.create().parse_override(quoted)
    values = parsed.sweep_iterator() if parsed.is_sweep_override() else [parsed.value()]
    assert [getattr(value, "text", value) for value in values] == uris
    assert "hunter2" not in concealed_override(quoted)


@pytest.mark.parametrize(
    ("swept", "difference"),
    [
        ("tree.max_depth=1,2", None),
        ("objective.ndcg_exp_gain=true,false", "objective.ndcg_exp_gain"),
        ("data.split_seed=0,1", "the valid queries, labels or weights"),
        ("metrics=[ndcg@3],[ndcg@5]", "the metric"),
    ],
)
def test_a_leaderboard_of_unlike_scores_says_so(swept, difference, tmp_path, tiny):
    done = run(tmp_path, tiny, UNTRACKED, "data.valid_fraction=0.4", "rounds=2", "-m", swept)
    assert done.returncode == 0, done.stderr
    warnings = leaderboards(tmp_path)[0]["warnings"]
    assert [f"differ in {difference}," in text for text in warnings] == [True] * bool(difference)
    assert all(text in done.stdout for text in warnings)


def test_a_mistyped_metric_is_refused_before_any_job(tmp_path, tiny):
    done = run(tmp_path, tiny, UNTRACKED, "-m", "seed=0,1", "sweep.metric=train.ndcg@11")
    assert "there is no train.ndcg@11. Did you mean train.ndcg@1" in done.stderr
    assert not (tmp_path / "runs").exists()
