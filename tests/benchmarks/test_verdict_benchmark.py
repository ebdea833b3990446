import pytest

from experiments.benchmarks.verdict.__main__ import ROWS, trial

CANNOT_TELL = {"without_judgments", "only_ranks"}


@pytest.mark.parametrize("row", ROWS)
def test_a_worse_ranker_fails_and_a_better_one_passes_where_the_log_can_tell(row):
    assert not trial(row, "worse", 0)[0]
    assert trial(row, "better", 0)[0] == (row not in CANNOT_TELL)
