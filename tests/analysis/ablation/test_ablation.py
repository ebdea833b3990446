"""Ablations of generated data, in which it is known which features matter."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

import rankline
from pipelines.records.tracking.descriptions import of_run
from pipelines.tuning.trainer import Trainer
from stages.core.errors import UserError
from stages.growth.memory import planning
from tests.analysis.report.test_report import Page, after

PRICE = "<b>price"
NOISE = ["noise_1", "noise_2", "colour"]
USUAL = {"device": "cpu", "threads": 1, "rounds": 20, "tree.max_depth": 3, "metrics": ["ndcg@5"]}


def generated(queries, seed=0):
    """The label follows match, price and brand. `twin` says all that `match` does."""
    rng, rows = np.random.default_rng(seed), 8 * queries
    match, price, noise_1, noise_2, luck = rng.normal(size=(5, rows))
    brand = rng.integers(3, size=rows)
    merit = match - 0.8 * price + (brand == 1) * 1.5 + luck / 3
    columns = {
        "qid": np.arange(rows) // 8,
        "label": np.digitize(merit.reshape(-1, 8).argsort().argsort().ravel(), [4, 6, 7]),
        "noise_1": noise_1,
        "match": match,
        PRICE: price,
        "twin": 2 * match + rng.normal(size=rows) / 50,
        "brand": np.array(["a", "b", "c"])[brand],
        "noise_2": noise_2,
        "colour": rng.integers(4, size=rows),
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ablation")
    table = generated(1000)
    table.filter(pl.col("qid") < 500).write_parquet(folder / "train.parquet")
    table.filter(pl.col("qid") >= 500).write_parquet(folder / "valid.parquet")
    (folder / "test.csv").write_text("not,the\ndata")
    return folder


def settings(folder, **changes):
    data = {f"data.{split}": f"{folder}/{split}.parquet" for split in ("train", "valid")}
    named = {key.replace("__", "."): value for key, value in changes.items()}
    return USUAL | data | {"home": folder / "runs"} | named


def ablate(folder, **changes):
    usual = {"pipeline": "ablate", "ablate.min_queries": 500}
    return rankline.run(None, usual | settings(folder, **changes))


@pytest.fixture(scope="module")
def ablated(folder):
    """With test data that cannot be read, and a gate that has no baseline."""
    more = {"data__categorical": ["Colour"], "compare__require": "better"}
    return ablate(folder, data__test=f"{folder}/test.csv", **more)


def test_it_keeps_exactly_the_features_that_matter_and_one_of_two_twins(ablated):
    found = ablated.summary["ablation"]
    (twin,) = {"match", "twin"} & {*found["keep"]}
    assert sorted(found["keep"]) == sorted([twin, PRICE, "brand"])
    features = found["features"]
    assert all(features[name]["interval"][1] < -0.01 for name in (PRICE, "brand"))
    assert all(abs(features[name]["difference"]) < 0.005 for name in ("match", "twin", *NOISE))
    assert features[twin]["in_proposal"]["interval"][1] < -0.05
    assert found["against_all"]["interval"][0] >= -0.01
    assert {"test", "gate"}.isdisjoint([*ablated.metrics, *ablated.summary])


def test_an_effect_is_the_verdict_on_a_run_that_never_read_the_feature(folder, ablated):
    whole = rankline.run(None, settings(folder, data__categorical=["colour"]))
    fewer = settings(folder, data__categorical=["colour"], data__ignore=[PRICE])
    verdict = rankline.run(None, fewer | {"baseline": whole.folder}).summary["comparison"]
    effect, expected = ablated.summary["ablation"]["features"][PRICE], verdict["metrics"]["ndcg@5"]
    assert effect["difference"] == pytest.approx(expected["difference"], abs=1e-9)
    assert effect["interval"] == pytest.approx(expected["interval"], abs=1e-9)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_models_that_train_at_once_give_the_same_ablation(folder, ablated, device, monkeypatch):
    monkeypatch.setattr(planning, "is_gpu", lambda backend: True)
    found = ablate(
        folder, data__categorical=["Colour"], device=device, home=folder / device
    ).summary["ablation"]
    assert found | {"seconds": 0} == ablated.summary["ablation"] | {"seconds": 0}


def trained_again(run, folder, monkeypatch, **more):
    monkeypatch.chdir(folder)
    Path("experiments").mkdir(exist_ok=True)
    shutil.copy(run.folder / "experiment.yaml", f"experiments/r{run.run_id}.yaml")
    return rankline.run(f"r{run.run_id}", {"device": "cpu", "cache.enabled": False} | more)


def test_its_experiment_trains_the_proposal_and_scores_test_data(folder, ablated, monkeypatch):
    written = yaml.safe_load((ablated.folder / "experiment.yaml").read_text(encoding="utf-8"))
    assert (written["compare"], written["data"]["test"]) == (
        {"require": "better"},
        f"{folder}/test.csv",
    )
    keep = ablated.summary["ablation"]["keep"]
    generated(20, seed=1).select("qid", "label", *keep).write_parquet(folder / "lean.parquet")
    more = {"data.test": "lean.parquet", "compare.require": None}
    again = trained_again(ablated, folder, monkeypatch, **more)
    assert (again.model_digest, "test" in again.metrics) == (ablated.model_digest, True)
    assert list(rankline.load(again, "cpu").feature_names) == keep


def test_its_pages_lead_with_the_proposal_and_keep_names_text(ablated):
    found = ablated.summary["ablation"]
    page = Page((ablated.folder / "report.html").read_text(encoding="utf-8"))
    lead, price = found["verdict"].splitlines()[0], found["features"][PRICE]
    assert lead.startswith("Keep 3 of 7 features.")
    assert page.texts.index(lead) < page.texts.index("Features to keep")
    assert after(page.texts, PRICE, 3)[::2] == [
        f"{each['difference']:+.4f}" for each in (price["in_proposal"], price)
    ]
    assert page.texts.index("Features to drop") < page.texts.index("noise_1")
    description = of_run(ablated.summary, ablated.config)
    assert description.startswith("**Keep 3 of 7 features")
    assert "&#60;b&#62;price" in description


def test_groups_go_together_over_pages_that_are_built_once(folder, monkeypatch):
    pages, measure_all = [], Trainer.measure_all

    def noting(trainer, trials):
        measured = measure_all(trainer, trials)
        pages.extend(values.get("pages", *trainer._graph({})) for values in trainer._splits)
        return measured

    monkeypatch.setattr(Trainer, "measure_all", noting)
    groups = {"text": ["match", "twin"], "noise": ["noise_*", "colour"]}
    found = ablate(folder, ablate__groups=groups, early_stopping_rounds=5).summary["ablation"]
    assert found["keep"] == ["match", PRICE, "twin", "brand"]
    assert found["features"].keys() == {"text", "noise", PRICE, "brand"}
    assert found["features"]["text"]["interval"][1] < -0.05
    assert found["features"]["noise"]["members"] == NOISE
    assert len(pages) > len({*map(id, pages)}) == 1


def test_libsvm_text_is_scored_on_folds_under_sampling(tmp_path, monkeypatch):
    rows = generated(600)["label", "qid", "noise_1", "match", PRICE].rows()
    (tmp_path / "all.txt").write_text(
        "".join("{} qid:{} 1:{} 2:{} 3:{}\n".format(*r) for r in rows)
    )
    data = {"data__train": f"{tmp_path}/all.txt", "data__valid": None}
    run = ablate(tmp_path, **data, sampling__colsample_bynode=0.7, ablate__margin=0.02)
    found = run.summary["ablation"]
    assert found["settings"] == {"sampling.features": ["f2", "f3"]}
    assert found["scored_on"] == "600 training queries in 3 of 3 folds"
    again = trained_again(run, tmp_path, monkeypatch)
    assert again.model_digest == run.model_digest
    assert rankline.load(again, "cpu").get_score().keys() == {"f2", "f3"}


def test_a_loss_goes_by_its_difference_and_a_constraint_keeps_its_column(folder):
    regression = {"objective__name": "reg:squarederror", "metrics": ["rmse"]}
    run = ablate(folder, **regression, tree__monotone_constraints={"noise_1": 1})
    found = run.summary["ablation"]
    assert len(found["settings"]["sampling.features"]) == 3
    assert found["features"][PRICE]["difference"] > 0.01
    assert found["features"][PRICE]["interval"] is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ablate__groups": {"a": ["mtach"]}}, r"ablate\.groups: .*'mtach'.*'match'"),
        ({"ablate__groups": {"a": ["match"], "b": ["m*"]}}, "'match' is in both 'a' and 'b'"),
        ({"ablate__groups": {"twin": ["match"]}}, "'twin' is also a feature"),
        ({"ablate__groups": {"all": ["*"]}}, "from 2 to 2,000 features or groups"),
        ({"ablate__margin": -1}, r"ablate\.margin must be 0 or more"),
        ({"ablate__folds": 1}, r"ablate\.folds must be at least 2"),
        ({"sampling__features": ["match"]}, r"Unset sampling\.features"),
    ],
)
def test_a_mistake_is_named(folder, changes, message):
    with pytest.raises(UserError, match=message):
        ablate(folder, **changes)
