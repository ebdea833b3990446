import numpy as np
import pytest

from stages.model.trees import right_going_codes
from tests.growth.growing import categorical, grow
from tests.reference.trees import best_category_set


def skewed(count, sign=1):
    random = np.random.default_rng(count)
    codes = (count * random.random(3000) ** 3).astype(int)
    signal = sign * random.exponential(size=count)[codes] + random.normal(size=3000) - sign
    return codes, np.column_stack([signal, random.uniform(0.1, 0.3, 3000)]).astype(np.float32)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("count", "smooth", "l2", "rows"), [(40, 10, 0, 0), (40, 2, 30, 40.5), (300, 10, 10, 12.5)]
)
def test_the_set_and_its_leaves_match_plain_numpy(cpu, cuda, sign, count, smooth, l2, rows):
    codes, pairs = skewed(count, sign)
    settings = {"cat_smooth": smooth, "cat_l2": l2, "min_cat_rows": rows, "learning_rate": 1.0}
    settings |= {"edit": categorical({0: count}), "max_cat_threshold": count}
    x = codes[:, None].astype(np.float32)
    tree, added = grow(cpu, x, pairs, max_depth=1, **settings)
    gain, parted = best_category_set(codes, pairs, smooth, l2, rows)
    assert tree.nodes["gain"][0] == pytest.approx(gain, rel=1e-5)
    right = set(right_going_codes(tree, 0))
    assert parted in (right, set(range(count)) - right)
    inside = np.isin(codes, list(parted))
    gradient, hessian = pairs[inside].sum(axis=0)
    np.testing.assert_allclose(added[inside], -gradient / (hessian + 1 + l2), rtol=1e-5)

    for extra in (False, True):
        trees = (grow(b, x, pairs, max_depth=3, extra_trees=extra, **settings) for b in (cpu, cuda))
        assert len({(t.nodes.tobytes(), t.categories.tobytes()) for t, _ in trees}) == 1


def test_no_split_is_made_where_every_category_is_rare(backend):
    codes, pairs = skewed(40)
    x = codes[:, None].astype(np.float32)
    tree, _ = grow(backend, x, pairs, edit=categorical({0: 40}), min_cat_rows=3000)
    assert len(tree.nodes) == 1
