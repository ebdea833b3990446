import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from stages.analysis.report import write_report, write_sweep_report
from stages.analysis.report.charts import histogram, learning_curve
from stages.analysis.report.dag import lay_out
from stages.analysis.report.effects import effect_of
from stages.analysis.report.rendering import templates
from stages.analysis.report.search import trials_of
from stages.core.store import load_value, read_json, write_json
from stages.core.types import Evaluation
from tests.analysis.comparison.runs import run, search_log, write_table

HOSTILE = ("<script>alert(1)</script>", "</svg><img src=x>", "a&amp;b")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += [data.strip()] if data.strip() else []

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def report_of(summary):
    return Path(summary["run_dir"], "report.html").read_text(encoding="utf-8")


def macros(template):
    return templates().get_template(template).module


def drawn(chart):
    return Page(macros("charts.html").plot("name", "remark", "label", "across", chart))


def after(texts, text, count):
    return texts[texts.index(text) + 1 :][:count]


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    """Clearly better than the live ranker, but not by the margin asked of each shop."""
    home = tmp_path_factory.mktemp("refused")
    for seed, split in enumerate(["train", "test"]):
        search_log(60, seed).drop("doc", "day").with_columns(
            qid=pl.col("qid") + 100 * seed,
            label=pl.col("label") * (pl.col("qid") % 10 > 0),
            shop=pl.col("shop").replace({"de": HOSTILE[0]}),
            sales=(pl.col("label") == 2).cast(pl.Int32),
        ).write_csv(home / f"{split}.csv")
    data = [f"data.{split}={home}/{split}.csv" for split in ("train", "test")]
    gate = ["compare.segment_require=better", "compare.segment_margin=0.9", "compare.min_queries=5"]
    gate += ["+compare.guardrails={sales:{margin:0.01}}", "evaluation.segments=[shop]"]
    return run(home, *data, "metrics=[ndcg@5]", "rounds=5", "data.baseline=current", *gate)


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    train, valid = (write_table(home / f"{seed}.csv", seed, names=HOSTILE) for seed in (0, 1))
    header, *lines = train.read_text().splitlines()
    valid_header, *valid_lines = valid.read_text().splitlines()
    train.write_text("\n".join([f"{header},<b>flat</b>", *(f"{line},1" for line in lines)]))
    valid.write_text("\n".join([f"{valid_header},<b>flat</b>", *(f"{v},1" for v in valid_lines)]))
    data = [f"data.train={train}", f"data.valid={valid}"]
    return run(home, *data, "metrics=[ndcg@5]", "rounds=40", "early_stopping_rounds=3")


def test_the_report_holds_each_picture(summary):
    page = Page(report_of(summary))
    labels = [attributes["aria-label"] for attributes in page.all("svg")]
    assert labels == [
        "ndcg@5 by round",
        *["Queries by ndcg@5"] * 2,
        *(f"Features by {kind}" for kind in ("Gain", "Cover", "Splits")),
        "The stages and their timings",
    ]
    best = summary["metrics"]["valid"]["ndcg@5"]
    assert f"{best:.4f} at round {summary['best_round']}" in page.texts
    assert f"on valid, best round {summary['best_round']}" in page.texts
    assert {"cuts", "pages", "boost", "grow"} <= set(page.texts)
    assert "test_scores" not in page.texts


def test_names_and_warnings_stay_text_and_nothing_is_fetched(summary):
    html = report_of(summary)
    page = Page(html)
    assert any("<b>flat</b>" in warning for warning in summary["data_warnings"])
    assert {*HOSTILE, *summary["data_warnings"]} <= set(page.texts)
    assert not {"script", "img", "link", "iframe"} & {tag for tag, _ in page.tags}
    assert not any(key in ("src", "href") for _, attributes in page.tags for key in attributes)
    assert not re.search(r"url\(|@import|https?:", html)


def test_a_cross_validation_and_a_bare_regression_have_reports(tmp_path):
    data = [f"data.train={write_table(tmp_path / 'all.csv', 0)}", "rounds=2"]
    assert {"fold_5", "Spread by query"} <= set(
        Page(report_of(run(tmp_path, "pipeline=cv", *data))).texts
    )
    stump = run(tmp_path, *data, "objective.name=reg:squarederror", "tree.min_child_weight=1e6")
    assert len(Page(report_of(stump)).all("svg")) == 1


def test_bars_are_as_high_as_their_counts():
    bars = drawn(histogram(np.array([0, 0.51, 0.52, 1, 1, 1, 1]))).all("rect")
    heights = np.array([float(bar["height"]) for bar in bars])
    assert (4 * heights / heights.max()).round(1).tolist() == [1, *[0] * 9, 2, *[0] * 8, 4]


@pytest.mark.parametrize("values", [[0.5], [0.0, 0.0], [None, 1e9, 2e9], list(range(5000))])
def test_a_curve_stays_inside_its_frame(values):
    (line,) = drawn(learning_curve(values, None, 0)).all("polyline")
    points = np.array([point.split(",") for point in line["points"].split()], float)
    assert len(points) <= 501
    assert ((points > 0) & (points < [360, 190])).all()


def test_a_stage_is_drawn_below_what_it_reads_and_copies_as_one():
    body = {"step": {"stage": "s", "reads": []}}
    nodes = {
        "last": {"stage": "s", "reads": ["first", "loop#1", "loop#2"]},
        "loop#1": {"stage": None, "reads": ["first"], "body": body},
        "loop#2": {"stage": None, "reads": ["first"], "body": body},
        "first": {"stage": "s", "reads": []},
    }
    timings = {name: {"status": "ran", "seconds": 1.5} for name in nodes}
    timings["first"] = {"status": "cached", "seconds": 0.002}
    page = Page(macros("charts.html").graph(lay_out(nodes, timings)))
    order = [text for text in page.texts if text in ("first", "loop ×2", "step", "last")]
    assert order == ["first", "loop ×2", "step", "last"]
    assert len(page.all("path")) == 2
    assert {"2.0 ms, cached", "3.00 s", "1.50 s"} <= set(page.texts)


def test_the_verdict_comes_first_then_the_worst_queries_and_the_settings(summary):
    texts = Page(report_of(summary)).texts
    verdict = f"ndcg@5 is {summary['metrics']['valid']['ndcg@5']:.4f} on the validation data."
    assert texts.index(verdict) < texts.index("Results") < texts.index("Warnings")
    measured = load_value(Path(summary["run_dir"], "evaluation", "valid"), Evaluation)
    worst = measured.by_query["ndcg@5"].argmin()
    listed = texts[texts.index("Worst queries") :]
    assert listed[4:6] == [measured.query_ids[worst], f"{measured.by_query['ndcg@5'][worst]:.4f}"]
    assert texts[texts.index("early_stopping_rounds") + 1] == "3"
    assert not any(text.startswith("export.") for text in texts)


def test_a_comparison_s_report_leads_with_its_verdict(summary):
    home = Path(summary["run_dir"]).parent
    data = [f"data.{split}={home}/{n}.csv" for n, split in enumerate(["train", "valid"])]
    stump = run(home, *data, "metrics=[ndcg@5]", "rounds=1", "tree.max_depth=1")
    sides = [f"model={summary['run_id']}", f"baseline={stump['run_id']}"]
    compared = run(home, "pipeline=compare", *sides)
    texts, found = Page(report_of(compared)).texts, compared["comparison"]
    assert texts.index(found["verdict"]["text"]) < texts.index("Against the baseline")
    assert f"{found['metrics']['ndcg@5']['difference']:+.4f}" in texts
    assert found["top_gains"][0]["query"] in texts[texts.index("Largest gains") :]


def test_a_failed_gate_leads_as_refused_however_good_the_verdict(refused):
    page, found = Page(report_of(refused)), refused["comparison"]
    gate, verdict = found["gate"], found["verdict"]
    assert (verdict["outcome"], len(gate["failures"])) == ("better", 2)
    top = [f"Refused. {gate['text']}", *gate["failures"], verdict["text"], found["basis"]]
    assert page.texts[page.texts.index(top[0]) - 1].startswith("rank:ndcg · 5 rounds")
    assert after(page.texts, top[0], 4) == top[1:]
    assert page.all("section")[0] == {"class": "verdict worse"}
    assert f"shop = {HOSTILE[0]}" in page.texts
    assert not page.all("script")


def test_guardrails_and_the_queries_with_a_relevant_row_have_their_figures(refused):
    texts = Page(report_of(refused)).texts
    sales = refused["comparison"]["guardrails"]["sales"]["ndcg@5"]
    assert after(texts, "guardrail sales: ndcg@5", 2) == [
        f"{sales['difference']:+.4f}",
        "{:+.4f} to {:+.4f}".format(*sales["interval"]),
    ]
    ndcg = refused["metrics_with_relevant"]["test"]["ndcg@5"]
    assert after(texts, "test, with a relevant row", 3) == [f"{ndcg:.4f}", "-", "54"]


def rewritten(summary, tmp_path, **comparison):
    """The texts of the run's report, with these entries in its comparison."""
    folder = shutil.copytree(summary["run_dir"], tmp_path / "run")
    stored = read_json(folder / "summary.json")
    write_json(folder / "summary.json", stored | {"comparison": stored["comparison"] | comparison})
    write_report(folder, folder / "report.html")
    return Page(report_of({"run_dir": folder})).texts


def test_a_note_that_repeats_a_failure_is_shown_once(refused, tmp_path):
    gate = {"holds": False, "text": "The gate does not hold.", "failures": ["it leaks"]}
    texts = rewritten(refused, tmp_path, gate=gate, notes=["Warning: it leaks", "Warning: it ties"])
    assert [text for text in texts if "it leaks" in text] == ["it leaks"]
    assert texts.index("it leaks") < texts.index("it ties") < texts.index("Results")


def test_a_gate_that_holds_follows_the_verdict_and_its_basis(refused, tmp_path):
    texts = rewritten(refused, tmp_path, gate={"holds": True, "text": "It holds.", "failures": []})
    found = refused["comparison"]
    assert after(texts, found["verdict"]["text"], 2) == [found["basis"], "It holds."]
    assert not any("Refused" in text for text in texts)


def test_position_bias_is_drawn_and_a_curve_without_values_is_named(summary, tmp_path):
    folder = shutil.copytree(summary["run_dir"], tmp_path / "run")
    write_json(folder / "summary.json", summary | {"position_bias": [1, None, 0.25]})
    write_json(folder / "history.json", {"valid": {"auc": [None, None]}})
    write_report(folder, folder / "report.html")
    page = Page(report_of({"run_dir": folder}))
    assert page.all("svg")[0]["aria-label"] == "Clicks by position"
    assert {"1.0000 at 1", "0.2500 at 3", "No round had a finite auc on valid."} <= set(page.texts)


@pytest.mark.parametrize(
    "file",
    sorted(Path(__file__).parents[2].glob("releases/*/*/summary.json")),
    ids=lambda file: "/".join(file.parts[-3:-1]),
)
def test_a_run_of_an_earlier_release_gets_a_report_with_its_figures(file, tmp_path):
    write_report(file.parent, tmp_path / "report.html")
    texts, stored = Page(report_of({"run_dir": tmp_path})).texts, read_json(file)
    figures = [f"{v:.4f}" for split in stored.get("metrics", {}).values() for v in split.values()]
    compared = (stored.get("comparison") or {}).get("metrics", {})
    figures += [f"{found['difference']:+.4f}" for found in compared.values()]
    assert figures
    assert set(figures) <= set(texts)


def test_a_sweep_s_report_plots_each_setting_and_keeps_values_text(tmp_path):
    jobs = [
        {"settings": {"eta": eta, "data.label": label}, "score": score, "number": number}
        | {"status": "finished", "metric": "valid.m", "run_id": "f" * 32, "error": None}
        for number, (eta, label, score) in enumerate(
            zip(["0.1", "0.001", "1"], HOSTILE, [0.9, 0.5, 0.1], strict=True)
        )
    ]
    write_json(tmp_path / "leaderboard.json", {"run_id": "a" * 32, "jobs": jobs, "warnings": []})
    write_json(tmp_path / "manifest.json", {"sweep": HOSTILE[0]})
    write_sweep_report(tmp_path, tmp_path / "report.html")
    page = Page(report_of({"run_dir": tmp_path}))
    assert {"The best of 3 jobs has valid.m 0.9000.", *HOSTILE} <= set(page.texts)
    assert not page.all("script") + page.all("img")
    worst, middle, best = page.all("circle")[:3]
    assert float(middle["cx"]) < float(best["cx"]) < float(worst["cx"])
    assert float(best["cy"]) < float(middle["cy"]) < float(worst["cy"])
    assert [circle["class"] for circle in page.all("circle")] == ["dot", "dot", "mark"] * 2


def test_a_tuning_s_report_ranks_its_finished_trials():
    trials = [
        {"number": n, "settings": {"eta": eta}, "state": state, "score": score, "rounds": 9}
        for n, (eta, state, score) in enumerate(
            [(0.3, "finished", 2.0), (0.2, "pruned", 0.5), (0.1, "finished", 1.0)]
        )
    ]
    search = {"metric": "rmse", "higher_is_better": False, "best_trial": 2, "trials": trials}
    texts = Page(macros("tuning.html").trials(trials_of(search))).texts
    assert [text for text in texts if text.startswith("trial ")] == [
        "trial 2, the winner",
        "trial 0",
    ]


def test_trial_0_shows_the_starting_settings_and_an_unset_one_spoils_no_axis():
    trials = [
        {"number": n, "settings": own, "state": "finished", "score": n, "rounds": 9}
        for n, own in enumerate([{}, {"eta": 0.1, "share": 0.5}, {"eta": 0.2, "share": 0.75}])
    ]
    search = {"metric": "m", "higher_is_better": True, "best_trial": 2, "trials": trials}
    found = trials_of(search | {"start": {"eta": 0.3, "share": None}})
    texts = Page(macros("tuning.html").trials(found)).texts
    assert after(texts, "trial 0", 4) == ["0.0000", "9", "0.3", "default"]
    assert "null" not in texts


def test_only_a_setting_that_moves_the_score_has_a_clear_effect():
    rng = np.random.default_rng(0)
    depth, rate = rng.integers(2, 11, 60).astype(float), rng.random(60)
    scores = (-abs(depth - 6) + rng.normal(size=60) / 2).tolist()
    mattered, idle = (effect_of("key", values.tolist(), scores) for values in (depth, rate))
    assert (mattered.is_clear, idle.is_clear) == (True, False)
    assert mattered.share > 0.4 > 0.1 > idle.share
    low, high = map(float, mattered.best.split(" to "))
    assert 2 < low <= 6 <= high < 10


def test_a_warning_that_the_metrics_are_of_seen_data_stands_above_them(tmp_path):
    table = search_log(30).drop("day")
    table.write_csv(tmp_path / "log.csv")
    data = [f"data.train={tmp_path}/log.csv", "rounds=1"]
    for more in [], [f"data.test={tmp_path}/log.csv"]:
        texts = Page(report_of(run(tmp_path, *data, *more))).texts
        assert "overstate" in after(texts, "Before you rely on this", 1)[0]
        assert texts.index("Before you rely on this") < texts.index("Results")
