import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from stages.report.charts import histogram, learning_curve
from stages.report.dag import draw_graph
from tests.comparison.runs import run, write_table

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
    assert f"{best:.4f} after round {summary['best_round'] + 1}" in page.texts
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


def test_a_stage_is_drawn_right_of_what_it_reads():
    nodes = {
        "last": {"stage": "s", "reads": ["loop"]},
        "loop": {"stage": None, "reads": ["first"], "body": {"step": {"stage": "s", "reads": []}}},
        "first": {"stage": "s", "reads": []},
    }
    timings = {name: {"status": "ran", "seconds": 1.5} for name in nodes}
    timings["first"] = {"status": "cached", "seconds": 0.002}
    page = Page(draw_graph(nodes, timings))
    last, loop, first = (float(r["x"]) for r in page.all("rect") if "node" in r["class"])
    assert first < loop < last
    assert len(page.all("path")) == 2
    assert {"2.0 ms, cached", "1.50 s"} <= set(page.texts)
