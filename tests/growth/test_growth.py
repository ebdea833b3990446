import numpy as np
import pytest

from stages.core.backend.cpu import CpuBackend
from stages.core.errors import UserError
from stages.growth import TreeParams, search
from stages.growth.histogram.packed import PackedCells
from tests.growth.growing import categorical, compressed, grow, leaf_values, problem

HALF = np.random.default_rng(1).random(600) < 0.5
CASES = {
    "plain": ({}, {}),
    "missing": ({"missing": 0.3}, {}),
    "narrow": ({"missing": 0.1}, {"precision": "narrow"}),
    "three tiles": ({"features": 70, "rows": 300}, {"max_depth": 3, "max_bin": 20}),
    "row sample": ({}, {"kept": HALF}),
    "masked columns": ({}, {"chosen": [1, 4]}),
    "packed columns": ({"features": 70}, {"chosen": list(range(1, 70, 2)), "max_depth": 3}),
    "few leaves": ({}, {"max_leaves": 7}),
    "best first": ({}, {"grow_policy": "lossguide", "max_leaves": 12}),
    "no depth limit": (
        {"rows": 300},
        {"grow_policy": "lossguide", "max_leaves": 200, "max_depth": 0, "reg_lambda": 0.0},
    ),
    "constraints": (
        {"missing": 0.2},
        {"monotone_constraints": (-1, 1), "interaction_constraints": ((0, 1), (1, 4))},
    ),
    "clipped": ({}, {"max_delta_step": 0.3, "reg_alpha": 0.5}),
    "passes of unequal width": ({"features": 35, "rows": 4999, "missing": 0.3}, {"max_bin": 40}),
    "narrow, in a short last group": ({"features": 11, "rows": 3001}, {"precision": "narrow"}),
    "two rows": ({"rows": 2}, {"min_child_weight": 0.0}),
    "long runs": ({"rows": 140_000, "features": 2}, {"max_depth": 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_device_grows_one_tree_and_takes_each_row_to_its_leaf(cpu, cuda, case):
    shape, settings = CASES[case]
    x, pairs = problem(**shape)
    tree, added = grow(CpuBackend(1), x, pairs, **{"max_depth": 4, **settings})
    assert len(tree.nodes) > 1
    np.testing.assert_array_equal(added, leaf_values(tree.nodes, x))
    for backend in (cpu, cuda):
        other, other_added = grow(backend, x, pairs, trees=2, **{"max_depth": 4, **settings})
        assert other.nodes.tobytes() == tree.nodes.tobytes()
        np.testing.assert_array_equal(other_added, added)


def test_levels_wider_than_the_shared_tables(cpu, cuda):
    x = np.stack(np.unravel_index(np.arange(4096), (64, 64)), axis=1).astype(np.float32)
    pairs = np.stack([x[:, 0] * 1.1 + x[:, 1], np.ones(4096)], axis=1).astype(np.float32)
    tree, added = grow(cpu, x, pairs, max_depth=13, reg_lambda=0.0, learning_rate=1.0)
    assert len(tree.nodes) == 8191
    np.testing.assert_allclose(added, -pairs[:, 0], atol=1e-4)
    other, _ = grow(cuda, x, pairs, max_depth=13, reg_lambda=0.0, learning_rate=1.0)
    assert other.nodes.tobytes() == tree.nodes.tobytes()


def test_the_lighter_child_may_hold_nearly_every_row(cpu, backend, monkeypatch):
    x, pairs = problem(rows=3000, features=3)
    pairs[x[:, 0] > 1.5] = (-900, 100)
    tree, added = grow(backend, x, pairs, max_depth=5)
    left, right = tree.nodes["cover"][1:3]
    on_the_left = (x[:, tree.nodes["feature"][0]] < tree.nodes["threshold"][0]).mean()
    assert abs(on_the_left - 0.5) > 0.3
    assert (left < right) == (on_the_left > 0.5)
    np.testing.assert_array_equal(added, leaf_values(tree.nodes, x))
    monkeypatch.setattr(search, "MOST_HISTOGRAM_BYTES", 1)
    assert grow(cpu, x, pairs, max_depth=5)[0].nodes.tobytes() == tree.nodes.tobytes()


@pytest.mark.parametrize("offset", [0, 100, 3000])
@pytest.mark.parametrize(
    "settings", [{}, {"monotone_constraints": (-1, 1)}], ids=["plain", "bound"]
)
def test_gains_that_are_tiny_beside_the_score_pick_one_split(cpu, cuda, offset, settings):
    x, pairs = problem(missing=0.1)
    pairs[:, 0] += offset * pairs[:, 1]
    settings = {"max_depth": 3, "reg_lambda": 0.0, "min_child_weight": 0.0, **settings}
    tree, other = (grow(backend, x, pairs, **settings)[0] for backend in (cpu, cuda))
    assert len(tree.nodes) > 7
    assert other.nodes.tobytes() == tree.nodes.tobytes()


def test_subtraction_equals_building_every_node_in_batches(backend, monkeypatch):
    x, pairs = problem(missing=0.1)
    subtracted, _ = grow(backend, x, pairs, max_depth=5)
    monkeypatch.setattr(search, "MOST_HISTOGRAM_BYTES", 3 * 255 * 512)
    rebuilt, _ = grow(backend, x, pairs, max_depth=5)
    assert rebuilt.nodes.tobytes() == subtracted.nodes.tobytes()


def test_rows_with_a_negative_hessian_are_left_out_and_zero_stays(backend):
    x, pairs = problem()
    pairs[:50, 1] = 0.0
    negative = pairs.copy()
    negative[~HALF, 1] = -1.0
    tree, _ = grow(backend, x, negative, max_depth=2, learning_rate=1.0)
    assert tree.nodes.tobytes() == (
        grow(backend, x, pairs, kept=HALF, max_depth=2, learning_rate=1.0)[0].nodes.tobytes()
    )
    g, h = pairs[HALF].sum(axis=0, dtype=np.float64)
    assert tree.nodes["value"][0] == pytest.approx(-g / (h + 1), rel=1e-5)


@pytest.mark.parametrize(
    "settings", [{"max_leaves": 8}, {"grow_policy": "lossguide"}], ids=["depthwise", "lossguide"]
)
def test_a_tree_needs_a_limit(settings):
    with pytest.raises(UserError, match=r"tree\.max_depth=0"):
        TreeParams(max_depth=0, **settings)


def test_ties_go_to_the_lower_feature(backend):
    x, pairs = problem(features=1)
    tree, _ = grow(backend, np.repeat(x, 40, axis=1), pairs, max_depth=2)
    assert set(tree.nodes["feature"]) == {0, -1}


def test_only_chosen_columns_are_split_on(cpu):
    x, pairs = problem(features=70)
    for chosen in ([2, 69], list(range(2, 70))):
        features = grow(cpu, x, pairs, chosen=chosen)[0].nodes["feature"]
        assert {69} <= set(features) <= {-1, *chosen}


def test_one_outlying_gradient_widens_the_sums(backend):
    x, pairs = problem(rows=100_001, features=2)

    def nodes(precision):
        return grow(backend, x, pairs, max_depth=1, precision=precision)[0].nodes.tobytes()

    assert nodes("auto") == nodes("narrow")
    pairs[0, 0] = 1e6
    assert nodes("auto") == nodes("wide")


@pytest.mark.parametrize("bad", [np.inf, np.nan])
@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
def test_gradients_that_are_not_finite_are_an_error(backend, bad, policy):
    x, pairs = problem(rows=50)
    pairs[7, 0] = bad
    with pytest.raises(UserError, match="no longer finite"):
        grow(backend, x, pairs, max_depth=2, max_leaves=3, grow_policy=policy)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone_constraints": (0,) * 6}, "6 entries for 5 features"),
        ({"monotone_constraints": (2,)}, "takes -1, 0 or 1"),
        ({"interaction_constraints": ((0, 5),)}, "from 0 to 4"),
        ({"reg_lambda": -1.0}, r"tree\.reg_lambda"),
    ],
)
def test_bad_settings_are_named(cpu, settings, message):
    with pytest.raises(UserError, match=message):
        grow(cpu, *problem(), **settings)


@pytest.mark.parametrize("absent_is_zero", [True, False])
@pytest.mark.parametrize(
    "settings",
    [{}, {"precision": "narrow", "kept": HALF}, {"chosen": [0, 1, 39]}],
    ids=lambda settings: "-".join(settings),
)
@pytest.mark.parametrize("unpacks", [True, False])
def test_sparse_rows_grow_the_tree_of_the_same_cells_made_dense(
    backend, monkeypatch, unpacks, absent_is_zero, settings
):
    monkeypatch.setattr("stages.growth.histogram.unpacking._CELLS_PER_ENTRY", 100 * unpacks)
    x, pairs = problem(features=40, missing=0.2)
    x[abs(x) < 0.8] = 0
    dense, added = grow(backend, x, pairs, max_depth=4, **settings)
    edit = compressed(absent_is_zero)
    sparse, sparse_added = grow(backend, x, pairs, max_depth=4, edit=edit, **settings)
    assert sparse.nodes.tobytes() == dense.nodes.tobytes()
    np.testing.assert_array_equal(sparse_added, added)


@pytest.mark.parametrize("precision", ["narrow", "wide"])
@pytest.mark.parametrize("room", [0, 1, 7, 150])
def test_any_number_of_common_symbols_gives_one_tree(cpu, cuda, monkeypatch, precision, room):
    monkeypatch.setattr("stages.growth.histogram.unpacking._CELLS_PER_ENTRY", 0)
    commonest = PackedCells._commonest
    monkeypatch.setattr(PackedCells, "_commonest", lambda *given: commonest(*given)[:room])
    x, pairs = problem(features=40, missing=0.2)
    x, settings = x.round(1), {"max_depth": 3, "precision": precision}
    dense, _ = grow(cpu, x, pairs, **settings)
    sparse, _ = grow(cuda, x, pairs, edit=compressed(True), **settings)
    assert sparse.nodes.tobytes() == dense.nodes.tobytes()


@pytest.mark.parametrize(
    "settings",
    [{}, {"grow_policy": "lossguide", "max_leaves": 9}, {"chosen": [1, 3, 35], "reg_alpha": 0.5}],
    ids=lambda settings: "-".join(settings),
)
def test_every_device_finds_the_same_category_sets(cpu, cuda, settings):
    x, pairs = problem(features=36, missing=0.1)
    counts = {0: 3, 1: 70, 35: 6}
    for feature, count in counts.items():
        x[:, feature] = np.floor((x[:, feature] + 9) * count / 3) % count
    grown = [
        grow(backend, x, pairs, max_depth=4, edit=categorical(counts), **settings)
        for backend in (cpu, cuda)
    ]
    (tree, added), (other, other_added) = grown
    assert tree.nodes["category_words"].sum() == len(tree.categories) > 3
    assert other.nodes.tobytes() == tree.nodes.tobytes()
    np.testing.assert_array_equal(other.categories, tree.categories)
    np.testing.assert_array_equal(other_added, added)


def test_the_largest_float_goes_the_same_way_in_training_and_scoring(backend):
    x = np.array([[1.0], [np.finfo(np.float32).max], [np.nan]] * 5, np.float32)
    pairs = np.array([[1, 1], [1, 1], [-1, 1]] * 5, np.float32)
    tree, added = grow(backend, x, pairs, max_depth=1)
    assert added[0] == added[1] < 0 < added[2]
    np.testing.assert_array_equal(added, leaf_values(tree.nodes, x))
