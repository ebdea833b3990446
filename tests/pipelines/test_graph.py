import re
from collections.abc import Sequence

import pytest

from pipelines.graph import build_graph
from pipelines.job import run_pipeline
from stages.core.errors import UserError
from stages.core.hints import fits
from tests.pipelines import toy
from tests.pipelines.toy import stage

LOOP = "nodes.loop"
MISTAKES = {
    "cycle": (
        {"nodes.a": stage("double", vector="b"), "nodes.b": stage("double", vector="a")},
        "cycle: a reads b reads a",
    ),
    "cycle in a body": ({f"{LOOP}.body.grown.inputs.vector": "grown"}, "grown reads grown"),
    "cycle through a loop": ({f"{LOOP}.carry.current.first": "final"}, "loop reads final reads"),
    "missing node": ({"nodes.a": stage("double", vector="strat")}, "strat. Did you mean start?"),
    "missing fallback": ({"nodes.a": stage("double", vector="start or strat")}, "no node strat"),
    "mistyped fallback": ({"nodes.a": stage("size", shape="start.shape or start")}, "takes Shape"),
    "missing field": ({"nodes.a": stage("size", shape="start.shap")}, "Did you mean shape?"),
    "missing collection": ({"nodes.final.inputs.history": "loop.sum"}, "Did you mean sums?"),
    "unwired port": ({"nodes.a": stage("double")}, "nodes.a.inputs.vector is missing"),
    "unknown port": ({"nodes.a": stage("double", vectr="start")}, "Did you mean vector?"),
    "mistyped edge": (
        {"nodes.a": stage("size", shape="start")},
        "nodes.a.inputs.shape takes Shape, but start gives Vector | None",
    ),
    "mistyped field": ({"nodes.a": stage("size", shape="start.shape.size")}, "size gives int"),
    "mistyped carry": ({f"{LOOP}.carry.current.next": "seen"}, "carry.current.next takes Vector"),
    "collects no tap": ({f"{LOOP}.collect.sums": "grown"}, "takes a Tap, but grown gives Vector"),
    "body read from outside": ({"nodes.a": stage("double", vector="grown")}, "no node grown"),
    "shadowed name": ({"nodes.grown": stage("source")}, "the name grown, which is taken"),
    "one-shot in a body": ({f"{LOOP}.body.a": stage("source")}, "must return Bound"),
    "loop stage outside": ({"nodes.a": stage("watch", vector="start")}, "is a loop stage"),
    "until gives no count": ({f"{LOOP}.until": stage("last", history="sums")}, "int | None"),
    "unknown node key": ({"nodes.final.input": {}}, "Did you mean inputs?"),
    "unknown function": ({"nodes.a": stage("sorce")}, "Did you mean source?"),
    "unknown module": ({"nodes.a": {"stage": "no_such.thing"}}, "cannot import no_such.thing"),
    "no annotation": ({"nodes.a": stage("unannotated", vector="start")}, "annotation for vector"),
    "params not taken": ({"nodes.final.params": "source"}, "takes no params"),
    "no rounds": ({f"{LOOP}.repeat": 0}, "loop.repeat must be at least 1"),
    "report edge": ({"report.summary.rounds": "len(loop.sum)"}, "report.summary.rounds reads"),
    "report curve": ({"report.curves.toy": "start"}, "report.curves.toy takes"),
    "report file": ({"report.files": {"../x": {"value": "start"}}}, "use a plain file name"),
}


@pytest.mark.parametrize(("edits", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_before_any_work(edits, message, tmp_path):
    config = toy.config(tmp_path / "home")
    for path, value in edits.items():
        *parents, key = path.split(".")
        level = config["pipeline"]
        for parent in parents:
            level = level[parent]
        level[key] = value
    toy.CALLS.clear()
    with pytest.raises(UserError, match=re.escape(message)):
        run_pipeline(config)
    assert toy.CALLS == []
    assert not (tmp_path / "home").exists()


def test_nodes_keep_their_order_unless_an_input_comes_later():
    nodes = {"b": stage("double", vector="a"), "c": stage("source"), "a": stage("source")}
    assert list(build_graph(nodes, {})) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("given", "wanted", "expected"),
    [
        (list[tuple[int, ...]] | None, list[tuple[int, ...]], True),
        (list[tuple[int, ...]], list[tuple[str, ...]], False),
        (tuple[int, int], Sequence[int], True),
        (tuple[int, str], tuple[int, ...], False),
        (int | str, int, False),
        (int, int | str, True),
        (dict[str, int], dict[str, str], False),
    ],
)
def test_types_are_compared_in_depth(given, wanted, expected):
    assert fits(given, wanted) is expected
