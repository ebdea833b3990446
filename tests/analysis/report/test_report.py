import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from stages.analysis.report import write_sweep_report
from stages.analysis.report.charts import histogram, learning_curve
from stages.analysis.report.dag import draw_graph
from stages.analysis.report.search import tuning_sections
from stages.core.store import load_value, write_json
from stages.core.types import Evaluation
from tests.analysis.comparison.runs import run, write_table

HOSTILE = ("<script>alert(1)</script>", "</svg><img src=x>", "a&amp;b")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def report_of(summary):
    return Path(summary["run_dir"], "report.html").read_text(encoding="utf-8")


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
    assert f" on valid, best round {summary['best_round']}" in page.texts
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
    bars = Page(histogram("ndcg", np.array([0, 0.51, 0.52, 1, 1, 1, 1]), 0.7)).all("rect")
    heights = np.array([float(bar["height"]) for bar in bars])
    assert (4 * heights / heights.max()).round(1).tolist() == [1, *[0] * 9, 2, *[0] * 8, 4]


@pytest.mark.parametrize("values", [[0.5], [0.0, 0.0], [None, 1e9, 2e9], list(range(5000))])
def test_a_curve_stays_inside_its_frame(values):
    (line,) = Page(learning_curve("m", values, None)).all("polyline")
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
    page = Page(draw_graph(nodes, timings))
    order = [text for text in page.texts if text in ("first", "loop ×2", "step", "last")]
    assert order == ["first", "loop ×2", "step", "last"]
    assert len(page.all("path")) == 2
    assert {"2.0 ms, cached", "3.00 s", "1.50 s"} <= set(page.texts)


def test_the_verdict_comes_first_then_the_worst_queries_and_the_settings(summary):
    texts = Page(report_of(summary)).texts
    verdict = f"ndcg@5 is {summary['metrics']['valid']['ndcg@5']:.4f} on the validation data."
    assert texts.index(verdict) < texts.index("Warnings") < texts.index("Results")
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
    texts = Page("".join(tuning_sections(search))).texts
    assert [text for text in texts if text.startswith("trial ")] == ["trial 2", "trial 0"]
