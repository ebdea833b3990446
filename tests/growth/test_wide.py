"""Features with more bins than a byte holds."""

import numpy as np
import pytest

from stages.growth import search
from stages.growth.histogram import spans, unpacking, wide
from tests.growth.growing import categorical, compressed, grow, leaf_values, problem

KEPT = np.arange(2500) % 3 > 0


def same_trees(first, second):
    return all(
        np.array_equal(a, b)
        for a, b in [
            (first[0].nodes, second[0].nodes),
            (first[0].categories, second[0].categories),
            (first[1], second[1]),
        ]
    )


def coded(counts):
    x, pairs = problem(rows=2500, features=35, missing=0.1)
    random = np.random.default_rng(1)
    for feature, count in counts.items():
        codes = (count * random.random(len(x)) ** 3).astype(int)
        pairs[:, 0] += random.normal(size=count)[codes]
        x[:, feature] = np.where(np.isnan(x[:, feature]), np.nan, codes)
    return x, pairs


@pytest.mark.parametrize(
    ("shared_bytes", "settings"),
    [
        (64 << 10, {"max_bin": 400}),
        (64 << 10, {"max_bin": 700, "precision": "narrow", "kept": KEPT}),
        (64 << 10, {"max_bin": 1500, "chosen": [0, 1, 34]}),
        (16 << 10, {"max_bin": 700}),
        (4 << 10, {"max_bin": 700, "precision": "narrow"}),
    ],
)
def test_many_bins_grow_the_tree_of_bit_packed_rows(cpu, cuda, monkeypatch, shared_bytes, settings):
    x, pairs = problem(rows=2500, features=35, missing=0.1)
    x[:, 3:30] = x[:, 3:30].round()
    monkeypatch.setattr(spans, "_MOST_SHARED_BYTES", shared_bytes)
    grown = [grow(backend, x, pairs, max_depth=3, trees=2, **settings) for backend in (cpu, cuda)]
    monkeypatch.setattr(unpacking, "_CELLS_PER_ENTRY", 0)
    packed = grow(cpu, x, pairs, max_depth=3, edit=compressed(False), **settings)
    assert len(packed[0].nodes) == 15
    np.testing.assert_array_equal(packed[1], leaf_values(packed[0].nodes, x))
    assert all(same_trees(packed, each) for each in grown)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_bin": 300, "max_cat_threshold": 300, "min_child_weight": 0.0},
        {"max_cat_to_onehot": 1000, "precision": "narrow", "kept": KEPT},
        {
            "interaction_constraints": ((0, 2), (33, 34)),
            "grow_policy": "lossguide",
            "max_leaves": 6,
        },
    ],
    ids=lambda settings: "-".join(settings),
)
def test_many_categories_give_one_tree_however_stored(cpu, cuda, monkeypatch, settings):
    counts = {2: 9000, 5: 20, 33: 300}
    x, pairs = coded(counts)
    dense = categorical(counts)

    def sparse(data, backend):
        return compressed(True)(dense(data, backend), backend)

    settings = {"max_depth": 3, **settings}
    grown = [grow(backend, x, pairs, edit=dense, trees=2, **settings) for backend in (cpu, cuda)]
    # Spelt out from sparse rows, and routed without a copy by columns.
    monkeypatch.setattr(wide, "MOST_FEATURES_IN_COLUMNS", 0)
    grown += [grow(backend, x, pairs, edit=sparse, **settings) for backend in (cpu, cuda)]
    monkeypatch.setattr(unpacking, "_CELLS_PER_ENTRY", 0)
    grown.append(grow(cuda, x, pairs, edit=sparse, **settings))
    monkeypatch.setattr(search, "MOST_HISTOGRAM_BYTES", 1)
    rebuilt = grow(cpu, x, pairs, edit=sparse, **settings)
    assert {2, 33} & set(rebuilt[0].nodes["feature"])
    assert all(same_trees(rebuilt, each) for each in grown)


def test_the_lightest_categories_go_right_even_if_few_threads_hold_them_all(backend):
    codes = np.arange(20_000)
    # Codes that are equal modulo 256 meet in one thread of the GPU's search.
    gradients = np.where(codes % 256 < 30, 1 + codes * 7919 % 20_011 / 1e5, -0.1)
    pairs = np.stack([gradients, np.ones(len(codes))], axis=1).astype(np.float32)
    x, edit = codes[:, None].astype(np.float32), categorical({0: len(codes)})
    tree, _ = grow(backend, x, pairs, edit=edit, max_depth=1, max_cat_threshold=201)
    right = np.flatnonzero(np.unpackbits(tree.categories.view(np.uint8), bitorder="little"))
    assert right.tolist() == sorted(np.argsort(-gradients)[:200])
