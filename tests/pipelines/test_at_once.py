"""Trials, folds and a sweep's jobs give the same results however many train at once."""

import json
import threading

import pytest

import rankline
from pipelines.config import plain_jobs
from pipelines.sweeps.tasks import run_grid
from stages.core.loop import Loop
from stages.growth.memory import planning
from tests.pipelines.commands import UNTRACKED, summaries
from tests.pipelines.test_tuning import trials

pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture
def alone_and_at_once(tiny, tmp_path, monkeypatch, device):
    """Calls a function of a command's words twice, the second time with room for eight models."""
    monkeypatch.chdir(tmp_path)
    threads, run = set(), Loop.run

    def noted(self, *arguments, **named):
        threads.add(threading.get_ident())
        return run(self, *arguments, **named)

    def both(function):
        monkeypatch.setattr(Loop, "run", noted)
        alone = function([tiny, UNTRACKED, "device=cpu", "home=alone/runs"])
        assert len(threads) == 1
        monkeypatch.setattr(planning, "is_gpu", lambda backend: True)
        at_once = function([tiny, UNTRACKED, f"device={device}", "home=at_once/runs"])
        assert len(threads) > 1
        return alone, at_once

    return both


@pytest.mark.parametrize("data", [[], ["data.valid=held_out.txt", "tune.min_queries=1"]])
def test_trials(alone_and_at_once, data):
    def search(words):
        budget = ["pipeline=tune", "tune.trials=21", "tune.max_rounds=60", "tune.folds=2"]
        run = rankline.run("ltr_ndcg", [*words, *budget, *data])
        return trials(run), run.model_digest, run.summary["tuning"]["against_start"]

    alone, at_once = alone_and_at_once(search)
    assert {"finished", "pruned"} == {trial["state"] for trial in alone[0]}
    assert at_once == alone


def test_folds(alone_and_at_once):
    def cross_validate(words):
        run = rankline.run("ltr_ndcg", [*words, "pipeline=cv"])
        stages = json.loads((run.folder / "manifest.json").read_text())["stages"]
        return run.metrics, run.summary["model_digests"], stages["boost#5"]

    alone, at_once = alone_and_at_once(cross_validate)
    assert at_once == alone


def test_a_sweep_s_jobs_even_if_two_share_a_checkpoint(alone_and_at_once, tmp_path):
    def sweep(words):
        words = ["+experiment=ltr_ndcg", *words, "tree.max_depth=2,3", "rounds=70,90"]
        jobs = plain_jobs(words)
        run_grid(jobs, words)
        done = summaries((tmp_path / jobs[0][1]["home"]).parent)
        return sorted((each["model_digest"], each["metrics"]["train"]["ndcg@10"]) for each in done)

    alone, at_once = alone_and_at_once(sweep)
    assert len(set(alone)) == 4
    assert at_once == alone
