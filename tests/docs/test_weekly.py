"""Follows docs/weekly.md on a generated log, and then uses the registry that it leaves."""

import re
import shlex
import shutil
from datetime import date
from pathlib import Path

import lightgbm
import mlflow
import numpy as np
import polars as pl
import pytest

import rankline
from pipelines.records.registry import Registry
from pipelines.replay import replay
from tests.analysis.comparison.runs import search_log
from tests.pipelines import commands

PAGE = (commands.ROOT / "docs" / "weekly.md").read_text(encoding="utf-8")
CHAMPION = "models:/search@champion"
LOG = search_log(14 * 40, days=14).rename({"qid": "query_id", "doc": "doc_id"})
LOG = LOG.rename({"current": "current_score"})
USUAL = {"device": "cpu", "threads": 1, "tracking.enabled": True, "compare.draws": 200}
LAST_DAY = USUAL | {"pipeline": "compare", "data.test": "log/day=2026-03-14"}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)


def write_days(days):
    for day in days:
        folder = Path(f"log/day={date(2026, 3, 1 + day)}")
        folder.mkdir(parents=True)
        LOG.filter(day=day).drop("day").write_parquet(folder / "part.parquet")


def type_in(command):
    _, *words = shlex.split(command.replace("\\\n", ""))
    done = commands.run(".", *words, "threads=1", "summary=last.json", command=commands.COMMAND)
    assert done.returncode in (0, 3), done.stderr
    return done, rankline.open_run(pl.read_json("last.json")["run_dir"][0])


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("weekly"))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        Path("experiments").mkdir()
        Path("experiments/weekly.yaml").write_text(*blocks("yaml"))
        done = []
        for week, command in enumerate(blocks("sh")):
            write_days(range(7 * week, 7 * week + 7))
            done.append(type_in(command))
        yield done


@pytest.fixture
def client(weeks):
    return mlflow.MlflowClient(f"sqlite:///{Path('runs/mlflow.db').resolve()}")


def versions(client, name):
    found = client.search_model_versions(f"name = '{name}'")
    return {int(version.version): version.run_id for version in found}


def test_a_better_model_is_promoted_and_a_worse_one_is_not(weeks, client):
    (won, first), (lost, second) = weeks
    assert (won.returncode, first.summary["promoted"]) == (0, "models:/search/1")
    assert won.stdout.lstrip().startswith("Better than the baseline.")
    assert (lost.returncode, "promoted" in second.summary) == (3, False)
    assert lost.stdout.lstrip().startswith("Worse than the baseline.")
    assert second.summary["comparison"]["baseline"] == first.run_id
    assert versions(client, "search") == {1: first.run_id}
    assert client.get_run(second.run_id).info.status == "FINISHED"


def test_serving_loads_the_champion(weeks):
    page, rows = {}, LOG.select("match", "age", "shop").to_pandas()
    try:
        exec(*blocks("python"), page)
    finally:
        mlflow.set_tracking_uri(None)
    expected = rankline.load(weeks[0][1], "cpu").predict(rows)
    np.testing.assert_array_equal(page["champion"].predict(rows), expected)


def test_a_comparison_moves_an_alias_and_replays_after_it_has_moved(weeks, client):
    (_, good), (_, bad) = weeks
    alias = "models:/shop@live"
    gate = LAST_DAY | {"compare.require": "no_worse", "promote": alias}
    rankline.run(None, gate | {"model": bad, "baseline": bad})
    moving = rankline.run(None, gate | {"model": CHAMPION, "baseline": alias})
    assert moving.config["baseline"] == "models:/shop/1"
    assert versions(client, "shop") == {1: bad.run_id, 2: good.run_id}
    assert int(client.get_model_version_by_alias("shop", "live").version) == 2
    assert replay(str(moving.folder), {"device": "cpu"}).difference is None
    with pytest.raises(
        rankline.UserError, match="compared with version 7, and live is now version 2"
    ):
        Registry({}).promote(alias, bad.run_id, "models:/shop/7", "")


def test_the_registry_follows_a_copied_home(weeks, tmp_path):
    home = shutil.copytree("runs", tmp_path / "copy", ignore=shutil.ignore_patterns("downloads"))
    assert Registry({"home": home}).fetch(CHAMPION).run_id == weeks[0][1].run_id
    copied = mlflow.MlflowClient(f"sqlite:///{home}/mlflow.db")
    assert copied.get_model_version_download_uri("search", "1").startswith(home.as_uri())


def test_a_registered_lightgbm_model_is_a_baseline(client, tmp_path):
    data = lightgbm.Dataset(LOG["match", "age"].to_pandas(), LOG["label"].to_numpy())
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, data, 3)
    booster.save_model("live.txt")
    mlflow.lightgbm.save_model(booster, tmp_path / "saved", pip_requirements=[])
    client.create_registered_model("legacy")
    client.create_model_version("legacy", (tmp_path / "saved").as_uri())
    found = rankline.run(None, LAST_DAY | {"model": "live.txt", "baseline": "models:/legacy/1"})
    assert found.summary["comparison"]["verdict"]["outcome"] == "same"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"baseline": "models:/search@chumpion"}, "baseline: Cannot read .*chumpion"),
        ({"baseline": "models:/search"}, "Write models:/NAME@ALIAS"),
        ({"promote": "search"}, "promote must be"),
        ({"promote": "models:/search@latest"}, "reserves the alias"),
        ({"compare.require": None}, "needs a gate"),
        ({"tracking.enabled": False}, r"tracking\.enabled=true"),
        ({"model": "column:match"}, "needs a run's model"),
        ({"data.test": "log"}, "Not promoted: the model trained on 160 of these 560 queries"),
    ],
)
def test_a_promotion_that_cannot_be_made_is_refused(settings, reason, client):
    sides = {"model": CHAMPION, "baseline": "column:current_score", "promote": "models:/other"}
    with pytest.raises(rankline.UserError, match=reason):
        rankline.run(None, LAST_DAY | sides | {"compare.require": "better"} | settings)
    assert not versions(client, "other")
