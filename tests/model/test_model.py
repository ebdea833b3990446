import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import Dataset, Schema, Targets, Tree
from stages.evaluation import StoppingParams
from stages.model import assemble, join_trees, load_model, model_digest, read_model, save_model
from stages.model.forest import scoring_forest
from stages.model.plain import from_plain, to_plain
from stages.model.predict import predict
from tests.model.predict.forests import random_model, random_tree

STORED = Path(__file__).with_name("model_v1.json")
STORED_DIGEST = "992dc562ba137386d7389151b3bcea46176c247f5d33f826d43cdab58027eeac"


@pytest.fixture
def model():
    model, _ = random_model(np.random.default_rng(0), 4, 5, outputs=2, categorical=(1,))
    options = {"exp_gain": True, "k": 3, "alpha": [0.1, 0.9], "method": "inf", "limit": 1.0}
    schema = Schema(("a", 'quo"te', "naïve", "d"), {1: ("x", "y")}, index_base=1, absent="missing")
    return replace(model, task=replace(model.task, options=options), schema=schema)


def test_assemble_keeps_tree_order_and_finds_the_best_round():
    expected, trees = random_model(np.random.default_rng(1), 3, 3, outputs=2, categorical=(0,))
    rounds = list(zip(trees[::2], trees[1::2], strict=True))
    params = StoppingParams(metrics=("ndcg@10",), early_stopping_rounds=5)
    history = [{"ndcg@10": value} for value in (0.5, 0.7, 0.6)]
    model = assemble(rounds, history, expected.task, expected.schema, params)
    assert model.best_round == 1
    for tree, first, word in zip(
        trees, model.forest.node_starts, model.forest.category_starts, strict=False
    ):
        np.testing.assert_array_equal(model.forest.nodes[first:][: len(tree.nodes)], tree.nodes)
        assert (model.forest.categories[word:][: len(tree.categories)] == tree.categories).all()
    assert assemble(rounds, None, expected.task, expected.schema, params).best_round is None


@pytest.mark.parametrize(
    ("field", "where", "matters"),
    [
        *[(field, "numeric", True) for field in ("feature", "left", "threshold", "default_left")],
        *[(field, "numeric", False) for field in ("value", "gain", "cover", "category_start")],
        ("value", "leaf", True),
        ("threshold", "leaf", False),
        ("default_left", "leaf", False),
        ("category_start", "categorical", True),
        ("threshold", "categorical", False),
    ],
)
def test_the_digest_covers_what_decides_a_prediction(model, field, where, matters):
    before, nodes = model_digest(model), model.forest.nodes
    kinds = np.select(
        [nodes["left"] < 0, nodes["category_words"] > 0], ["leaf", "categorical"], "numeric"
    )
    nodes[field].view(f"u{nodes[field].itemsize}")[(kinds == where).argmax()] ^= 1
    assert (model_digest(model) != before) == matters


def test_the_digest_ignores_names_unused_trees_and_the_placing_of_sets(model):
    rng = np.random.default_rng(2)
    trees = [random_tree(rng, 4, 9, (0, 1)) for _ in range(4)]
    digest = model_digest(replace(model, forest=join_trees(trees[:2])))
    moved = [Tree(tree.nodes.copy(), np.r_[np.uint32(7), tree.categories]) for tree in trees]
    for tree in moved:
        tree.nodes["category_start"] += 1
    other = replace(model, forest=join_trees(moved), schema=Schema(tuple("wxyz")), best_round=0)
    assert model_digest(other) == digest
    assert model_digest(replace(other, best_round=1)) != digest
    other.task.intercept[1] += 1
    assert model_digest(other) != digest


def test_a_model_comes_back_bit_for_bit_from_strict_json(model, tmp_path):
    path = tmp_path / "model.json"
    save_model(replace(model, best_round=3), path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded = load_model(path)
    assert np.isinf(model.forest.nodes["threshold"]).any()
    for name, array in vars(model.forest).items():
        assert getattr(loaded.forest, name).tobytes() == array.tobytes()
    assert (loaded.schema, repr(loaded.task), loaded.best_round) == (
        model.schema,
        repr(model.task),
        3,
    )
    assert list(tmp_path.iterdir()) == [path]


def test_a_model_without_trees_comes_back(model, tmp_path):
    save_model(replace(model, forest=join_trees([])), tmp_path / "model.json")
    assert len(load_model(tmp_path / "model.json").forest) == 0


def test_a_version_1_file_still_scores_the_same(backend):
    model = load_model(STORED)
    rows = np.array([[0, 0], [1, 0], [1, 2], [np.nan, 2], [1, np.nan]], np.float32)
    scores = predict(
        model, Dataset(backend.to_device(rows), Targets(5, None), model.schema), backend
    )
    assert backend.to_host(scores.margins).tolist() == [[-0.5, 2.5, 4.5, -0.5, 4.5]]
    assert model_digest(model) == STORED_DIGEST
    assert model.schema.categories == {1: ("news", "shop", "video")}


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("format", "other", "not a Rankline model"),
        ("version", 3, "format version 3"),
        ("best_round", 2, "best_round"),
        ("best_round", "0", "best_round has the wrong type"),
        ("forest", {}, "lacks 'nodes'"),
        ("forest.nodes.feature.0", 2, "node 0 of tree 0 has an unknown feature"),
        ("forest.nodes.feature.0", 0.5, "whole numbers"),
        ("forest.nodes.feature.0", 2**40, "damaged"),
        ("forest.nodes.left.2", 1, "node 2 of tree 0 has children out of place"),
        ("forest.nodes.left.0", 2, "two splits share a child"),
        ("forest.nodes.left.2", 4, "children out of place"),
        ("forest.nodes.category_start.2", 1, "category set"),
        ("forest.nodes.category_start.2", -1, "category set"),
        ("forest.nodes.category_words.2", -1, "category set"),
        ("forest.nodes.threshold.0", None, "no threshold"),
        ("forest.nodes.value.1", 9.0, "model_digest"),
        ("forest.nodes.gain", [1.0], "6 nodes, and 1 of gain"),
        ("forest.node_starts", [0, 0, 6], "starts"),
        ("forest.category_starts", [0, 1], "starts"),
        ("task.intercept.values", [], "intercept"),
        ("task.intercept.dtype", "object", "list of numbers"),
        ("schema.names", ["one"], "categories lack a feature"),
        ("schema.colour", 1, "schema.colour is unknown"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, place, value, message):
    part = document = json.loads(STORED.read_text())
    *parents, last = (int(key) if key.isdigit() else key for key in place.split("."))
    for key in parents:
        part = part[key]
    part[last] = value
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(UserError, match=rf"bad\.json .*{message}"):
        load_model(tmp_path / "bad.json")


def test_unusable_paths_and_cut_files_are_named(model, tmp_path):
    (tmp_path / "cut.json").write_bytes(STORED.read_bytes()[:200])
    with pytest.raises(UserError, match=r"cut\.json is not JSON"):
        load_model(tmp_path / "cut.json")
    with pytest.raises(UserError, match=r"Cannot read the model .*absent"):
        load_model(tmp_path / "absent")
    with pytest.raises(UserError, match=r"Cannot write .*absent"):
        save_model(model, tmp_path / "absent" / "model.json")


def test_a_runs_folder_stands_for_its_model(tmp_path):
    with pytest.raises(UserError, match=r"holds no model\.json"):
        read_model(tmp_path)
    (tmp_path / "model.json").write_bytes(STORED.read_bytes())
    assert model_digest(read_model(tmp_path)) == model_digest(read_model(STORED)) == STORED_DIGEST


def test_a_field_added_later_takes_its_default():
    @dataclass
    class Later:
        names: tuple[str, ...]
        pair: tuple[int, float] | None = None

    assert from_plain({"names": ["a"]}, Later, "later") == Later(("a",))
    later = Later((), (1, -np.inf))
    assert from_plain(to_plain(later), Later, "later") == later


def test_a_stored_forest_scores_with_the_kernels_already_compiled(model, tmp_path):
    np.save(tmp_path / "nodes.npy", model.forest.nodes)
    stored = replace(model.forest, nodes=np.load(tmp_path / "nodes.npy"))
    nodes = scoring_forest(replace(model, forest=stored)).nodes
    assert nodes.dtype.isalignedstruct
    assert nodes.tobytes() == model.forest.nodes.tobytes()
