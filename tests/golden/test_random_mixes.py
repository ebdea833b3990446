"""Random shapes and mixes of options give one model on both devices."""

from dataclasses import replace

import numpy as np
import pytest

from tests.golden.cases import CASES, digest


def mixed(seed, most_rows, deepest):
    """One golden case's objective, under random data, sampling and tree settings."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    base = pick(*(case for case in CASES.values() if case.objective), CASES["ndcg"])
    ranks = base.objective.get("name", "rank:").startswith("rank:")
    categorical = pick(False, False, True)
    sampling = {
        name: pick(1.0, 1.0, 0.6)
        for name in ("colsample_bytree", "colsample_bylevel", "colsample_bynode")
    }
    if method := pick(None, "uniform", "gradient_based", "query" if ranks else None):
        sampling |= {"sampling_method": method, "subsample": pick(0.3, 0.8)}
    tree = {
        "max_depth": int(random.integers(1, deepest + 1)),
        "max_leaves": pick(0, 0, 5, 40),
        "grow_policy": pick("depthwise", "lossguide"),
        "min_child_weight": pick(0.0, 0.1, 1.0),
        "min_split_loss": pick(0.0, 0.0, 0.01),
        "reg_lambda": pick(0.01, 1.0),
        "reg_alpha": pick(0.0, 0.0, 0.2),
        "max_delta_step": pick(0.0, 0.0, 0.7),
        "precision": pick("auto", "narrow"),
        "monotone_constraints": () if categorical else pick((), (), (1, -1)),
        "interaction_constraints": pick((), (), ((0, 1), (1, 2))),
    }
    tree |= {"extra_trees": pick(False, False, True), "cat_smooth": pick(0.0, 0.5)}
    tree |= pick({}, {}, {"cat_l2": 2.0}, {"grow_policy": "symmetric", "max_leaves": 0})
    case = replace(
        base,
        sampling=sampling,
        tree=tree,
        max_bin=pick(2, 17, 256, 256, 400),
        rows=int(100 * (most_rows / 100) ** random.random()),
        features=int(random.integers(40 if base.many_categories else 3, 100)),
        query_size=pick(2, 20, 300),
        missing=pick(0.0, 0.1, 0.8),
        weighted=pick(False, True),
        categorical=categorical,
        absent=pick(None, None, None, "zero", "missing"),
        rounds=3,
        seed=seed,
    )
    forms = pick((), (), ("z",), ("minmax", "rank")) if ranks and not case.absent else ()
    return replace(case, relative=forms)


@pytest.mark.parametrize("seed", range(6))
def test_small_mixes(cpu, cuda, seed):
    case = mixed(seed, most_rows=600, deepest=3)
    assert digest(case, cuda) == digest(case, cpu), case


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(100, 220))
def test_mixes_of_every_size(cpu, cuda, seed):
    case = mixed(seed, most_rows=150_000, deepest=9)
    assert digest(case, cuda) == digest(case, cpu), case
