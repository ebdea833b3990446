"""Data that shaped a model, and features that give the label away, cannot open the gate."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import rankline
from stages.analysis.comparison import seen
from stages.ingest import from_arrays
from tests.analysis.comparison.runs import search_log

LOG = search_log(200).drop("day")
FRESH = search_log(100, seed=1).drop("day")
GATED = {"data.baseline": "current", "compare.require": "better", "metrics": ["ndcg@10"]}
USUAL = GATED | {"device": "cpu", "threads": 1}


@pytest.fixture(scope="module", autouse=True)
def _files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("audit"))
        LOG.write_parquet("log.parquet")
        FRESH.write_parquet("fresh.parquet")
        search_log(100, seed=2).drop("day").write_parquet("more.parquet")
        yield


def train(more=None):
    files = {"data.train": "log.parquet", "data.test": "fresh.parquet", "rounds": 6}
    return rankline.run(None, USUAL | files | (more or {}))


def reasons(model, rows, more=None):
    rows.write_csv("compared.csv")
    sides = {"pipeline": "compare", "model": model, "baseline": "column:current"}
    found = rankline.run(None, USUAL | sides | {"data.test": "compared.csv"} | (more or {}))
    return " ".join(found.summary["gate"]["failures"])


@pytest.mark.parametrize(
    "rows",
    [
        LOG.filter(pl.col("age") < 1).reverse(),
        pl.concat([LOG.filter(pl.col("qid") >= 180), FRESH]),
        LOG.with_columns(label=pl.col("label") * 10),
        LOG.with_columns(pl.col("qid") + 5000),
        LOG.with_columns(pl.col("match", "age").round(4)),
    ],
)
def test_training_rows_are_known_however_they_come_back(rows):
    assert "the model trained on" in reasons(train(), rows)


def test_fresh_rows_under_the_same_ids_pass():
    assert train().summary["gate"]["holds"]
    assert reasons(train(), FRESH) == ""


def test_plain_rows_under_the_same_ids_raise_no_alarm():
    for name, rows in ("plain", LOG), ("plain_test", FRESH):
        rows.with_columns(pl.col("match", "age").round()).write_parquet(f"{name}.parquet")
    files = {"data.train": "plain.parquet", "data.test": "plain_test.parquet"}
    assert train(files).summary["gate"]["failures"] == []


def test_a_continued_model_inherits_what_its_forebears_saw():
    second = train({"data.train": "more.parquet", "init_model": train()})
    third = train({"data.train": "more.parquet", "init_model": second, "data.test": "log.parquet"})
    assert third.summary["comparison"]["trained_on"] == "200 of these 200 queries"
    assert not third.summary["gate"]["holds"]


def test_a_streamed_run_remembers_the_same_rows():
    assert "trained on 200 of" in reasons(
        train({"memory.device_limit": "64KB", "memory.over_limit": "warn"}), LOG
    )


def test_a_sample_of_large_data_is_enough(monkeypatch):
    monkeypatch.setattr(seen, "_MOST_ROWS", 250)
    model = train({"seed": 3, "cache.enabled": False})
    assert "trained on about" in reasons(model, LOG.filter(pl.col("qid") > 150))
    assert reasons(model, FRESH) == ""


@pytest.mark.parametrize("shift", [0, 1, 3])
def test_a_twentieth_is_found_where_both_sides_are_sampled(cpu, shift):
    values = np.random.default_rng(shift).normal(size=(2, 190_000, 3))

    def data(X):
        ids = np.arange(len(values[0]))[shift:] // 10
        return from_arrays(X[shift:], X[shift:, 0] > 0, qid=ids, backend=cpu)

    trained = from_arrays(values[0], values[0][:, 0] > 0, qid=np.arange(190_000) // 10, backend=cpu)
    rows = np.arange(190_000)[seen.sampled_rows(190_000)]
    cells = seen.cells_of(trained, rows, [0, 1, 2], cpu)
    marks = seen.seen_rows("train", "trained on", trained, [0, 1, 2], cells, cpu)
    assert seen.overlap(marks, data(values[1]), cpu) is None
    values[1, :9500] = values[0, :9500]
    assert seen.overlap(marks, data(values[1]), cpu) == "about 5% of these rows"


@pytest.mark.parametrize(
    ("chosen", "use"),
    [
        ({"early_stopping_rounds": 2}, "chose its number of rounds on"),
        (
            {"pipeline": "tune", "tune.trials": 2, "tune.max_rounds": 5, "tune.min_queries": 9},
            "was tuned on",
        ),
        ({"early_stopping_rounds": None}, None),
    ],
)
def test_validation_data_opens_the_gate_only_if_it_chose_nothing(chosen, use):
    model = train({"data.valid": "fresh.parquet", "data.test": None} | chosen)
    for found in " ".join(model.summary["gate"]["failures"]), reasons(model, FRESH):
        assert f"the model {use} 100 of these 100" in found if use else found == ""


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_an_estimator_knows_its_rows_without_ids(form):
    (X, y, live), (new, new_y, new_live) = (
        (form(rows["match", "age"].to_numpy()), rows["label"], rows["current"])
        for rows in (LOG.sort("qid"), FRESH.sort("qid"))
    )
    model = rankline.Ranker(n_estimators=5, device="cpu").fit(X, y, group=[8] * 200)
    gate = {"require": "better", "device": "cpu"}
    assert rankline.compare(model, live, X, y, group=[8] * 200, **gate).trained_on
    assert rankline.compare(model, new_live, new, new_y, group=[8] * 100, **gate).gate.holds


LABEL, AGE = pl.col("label"), pl.col("age")
OUTCOMES = {
    "dwell": LABEL.sign() * 30 + AGE,
    "x7": LABEL.sign() + AGE / 7,
    "seconds": pl.when(LABEL > 0, AGE > 0).then(AGE).otherwise(-1),
    "step": pl.when(LABEL > 0, AGE > 0).then(pl.lit("cart")).otherwise(pl.lit("none")),
    "passed_over": ((LABEL == 0) & (AGE > -0.3)).cast(int),
    "paid": pl.when(LABEL == 2).then(20 + AGE),
    "sometimes_paid": pl.when(LABEL > 0, AGE > 0).then(AGE).otherwise(0),
    "skipped_at": pl.when(LABEL == 0).then(AGE),
    "status": pl.when(LABEL > 0).then(pl.lit("opened")).otherwise(pl.col("shop")),
    "position": pl.col("match").rank(descending=True).over("qid"),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_an_outcome_shuts_the_gate_unless_it_is_named(name):
    for part, rows in ("a", LOG), ("b", FRESH):
        rows.with_columns(OUTCOMES[name].alias(name)).write_parquet(f"{name}_{part}.parquet")
    files = {"data.train": f"{name}_a.parquet", "data.test": f"{name}_b.parquet"}
    (reason,) = train(files).summary["gate"]["failures"]
    assert reason.startswith(f"the model's feature '{name}'")
    assert train(files | {"data.features": [name, "*"]}).summary["gate"]["holds"]
    assert train(files | {"compare.features": [name]}).summary["gate"]["holds"]


def test_a_cross_validation_is_checked_for_outcomes_and_has_no_gate_of_its_own():
    LOG.with_columns(paid=OUTCOMES["paid"]).write_parquet("paid.parquet")
    folds = {"pipeline": "cv", "cv.folds": 2, "data.test": None}
    honest, leaky = train(folds), train(folds | {"data.train": "paid.parquet"})
    assert "has no gate" in honest.summary["warning"]
    sides = {"pipeline": "compare", "model": leaky, "baseline": honest, "compare.require": "better"}
    found = rankline.run(None, sides | {"compare.other_features": True, "device": "cpu"})
    assert "feature 'paid'" in found.summary["gate"]["failures"][0]


def test_a_run_s_model_file_and_its_units_are_known_as_the_run_is():
    model = train({"evaluation.units": ["shop"]})
    assert "trained on" in reasons(model.folder / "model.json", LOG)
    assert "fewer than 6 independent" in reasons(model, FRESH)
    loaded = rankline.load(model, "cpu")
    found = rankline.compare(loaded, "column:current", LOG, LOG["label"], require="better")
    assert "trained on" in found.gate.failures[0]


@pytest.mark.parametrize(("name", "holds"), [("match", True), ("watch_ratio", False)])
def test_a_label_cut_from_a_smooth_feature_is_an_outcome_only_by_its_name(name, holds):
    for part, rows in ("a", LOG), ("b", FRESH):
        cut = rows.with_columns(label=(pl.col("match") > 0.5).cast(int))
        cut.rename({"match": name}).write_parquet(f"cut_{name}_{part}.parquet")
    files = {"data.train": f"cut_{name}_a.parquet", "data.test": f"cut_{name}_b.parquet"}
    assert train(files).summary["gate"]["holds"] == holds


def test_a_guardrail_is_never_a_feature_and_a_user_s_id_makes_units():
    more = {"revenue": pl.when(LABEL > 0).then(LABEL * 9.5), "user_id": pl.col("qid") // 10}
    # Some users suit the baseline.
    more["current"] = pl.col("current") + (pl.col("qid") // 10 % 2) * 9 * pl.col("match")
    LOG.with_columns(**more).write_parquet("shop.parquet")
    rails = {"compare.guardrails": {"revenue": {"margin": 0.01}}, "data.test_fraction": 0.5}
    run = train({"data.train": "shop.parquet", "data.test": None} | rails)
    found = run.summary["comparison"]
    assert "revenue" not in rankline.load(run, "cpu").feature_names
    assert found["guardrails"]["revenue"]["ndcg@10"]["difference"] > 0
    assert "as 20 values of user_id" in found["basis"]


def test_a_run_s_table_also_has_the_queries_with_a_relevant_row():
    FRESH.with_columns(LABEL * (pl.col("qid") < 25)).write_parquet("empty.parquet")
    summary = train({"data.test": "empty.parquet"}).summary
    own = summary["metrics_with_relevant"]["test"]
    assert own == {"queries": 25, "ndcg@10": summary["comparison"]["metrics"]["ndcg@10"]["model"]}
    assert summary["metrics"]["test"]["ndcg@10"] == pytest.approx(0.75 + own["ndcg@10"] / 4)
