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
from experiments.benchmarks.verdict.world import DISCOUNTS, appeal, drawn, ranks
from pipelines.records.registry import Registry
from pipelines.replay import replay
from tests.pipelines import commands

PAGE = (commands.ROOT / "docs" / "weekly.md").read_text(encoding="utf-8")
CHAMPION = "models:/search@champion"


def click_log(searches):
    """Production sees what a result is worth only dimly, and attention is 1 / rank."""
    rng, rows = np.random.default_rng(0), 10 * searches
    match, age, noise = rng.normal(size=(3, searches, 10))
    worth, query = match - age / 3, np.arange(rows) // 10
    current = worth + 1.5 * noise
    clicked = drawn(rng, appeal(worth) / (1 + ranks(current)))
    revenue = np.where(drawn(rng, clicked / 3), rng.uniform(10, 50, clicked.shape), np.nan)
    columns = {"match": match, "age": age, "current_score": current, "position": ranks(current)}
    columns |= {"clicked": clicked, "revenue": revenue, "doc_id": rng.integers(10**6, size=rows)}
    columns |= {
        "query_id": query,
        "day": query % 14,
        "user_id": rng.integers(900, size=searches)[query],
    }
    columns |= {"shop": rng.choice(["de", "fr"], searches)[query]}
    return pl.DataFrame({name: each.ravel() for name, each in columns.items()})


LOG = click_log(14 * 1500)
USUAL = {"device": "cpu", "threads": 1, "tracking.enabled": True, "compare.draws": 200}
LAST_DAY = USUAL | {"pipeline": "compare", "data.test": "log/day=2026-03-14"}
LAST_DAY |= {"data.label": "clicked", "data.baseline": "current_score"}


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


def test_the_interval_holds_the_true_gain(weeks):
    run = weeks[0][1]
    worth = (LOG["match"] - LOG["age"] / 3).to_numpy().reshape(-1, 10)
    ours, theirs = (
        (appeal(worth) * DISCOUNTS[ranks(scores.reshape(-1, 10))]).sum()
        for scores in (rankline.load(run, "cpu").predict(LOG), LOG["current_score"].to_numpy())
    )
    found = run.summary["comparison"]
    low, high = found["metrics"]["corrected_dcg@10"]["interval"]
    assert low < ours / theirs - 1 < high
    assert found["position_bias"]["source"] == "near ties"


def test_a_win_on_training_data_promotes_nothing(weeks, client):
    sides = {"model": CHAMPION, "baseline": "column:current_score", "promote": "models:/seen"}
    run = rankline.run(None, LAST_DAY | sides | {"compare.require": "better", "data.test": "log"})
    assert run.summary["comparison"]["verdict"]["outcome"] == "better"
    assert "the model trained on about 29% of these rows" in run.summary["gate"]["failures"][0]
    assert not versions(client, "seen")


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


def test_the_registry_follows_a_copied_home(weeks, tmp_path):
    home = shutil.copytree("runs", tmp_path / "copy", ignore=shutil.ignore_patterns("downloads"))
    assert Registry({"home": home}).fetch(CHAMPION).run_id == weeks[0][1].run_id
    copied = mlflow.MlflowClient(f"sqlite:///{home}/mlflow.db")
    assert copied.get_model_version_download_uri("search", "1").startswith(home.as_uri())


def test_a_registered_lightgbm_model_is_a_baseline(client, tmp_path):
    data = lightgbm.Dataset(LOG["match", "age"].to_pandas(), LOG["clicked"].to_numpy())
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
    ],
)
def test_a_promotion_that_cannot_be_made_is_refused(settings, reason, client):
    sides = {"model": CHAMPION, "baseline": "column:current_score", "promote": "models:/other"}
    with pytest.raises(rankline.UserError, match=reason):
        rankline.run(None, LAST_DAY | sides | {"compare.require": "better"} | settings)
    assert not versions(client, "other")
