import numpy as np

from experiments.benchmarks.ranking.results import cross_validated, difference
from experiments.benchmarks.ranking.sets import FOLDS, Table, folds_of

SIZES = np.arange(3, 23)
QUERIES = np.repeat(np.arange(len(SIZES)), SIZES)
LABELS = (np.arange(len(QUERIES)) % 3).astype(np.float32)
TABLE = Table(np.column_stack([QUERIES, LABELS]).astype(np.float32), LABELS, SIZES)


def test_a_folds_parts_share_no_query_and_each_query_is_held_out_once():
    held_out = []
    for fold in folds_of(TABLE, 1):
        parts = [set(part.features[:, 0]) for part in (fold.train, fold.valid, fold.held_out)]
        assert sum(map(len, parts)) == len(set.union(*parts)) == len(SIZES)
        held_out += parts[2]
    assert sorted(held_out) == list(range(len(SIZES)))


def test_a_kept_result_is_not_computed_again(tmp_path):
    calls = []

    def perfect_and_reversed(fold):
        calls.append(fold)
        return np.outer([1, -1], fold.held_out.features[:, 1])

    for shuffles in (1, 2, 2):
        kept = tmp_path / "kept.npz"
        best, worst = cross_validated(perfect_and_reversed, TABLE, shuffles, kept, 2).ndcg
        assert (best == 1).all()
        assert (worst < 1).all()
    assert len(calls) == 2 * FOLDS


def test_a_difference_is_the_mean_over_sets_with_their_joint_interval():
    ours = [np.array([[0.0, 0.2], [0.0, 0.2]]), np.array([[0.3, 0.3, 0.3]])]
    assert difference(ours, [0 * each for each in ours]) == "+0.2000 ± 0.0980"
