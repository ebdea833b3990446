import subprocess
import sys

import pytest

from experiments.benchmarks.verdict.calibration import ROWS, trial

CANNOT_TELL = {"without_judgments", "only_ranks"}


@pytest.mark.parametrize("row", ROWS)
def test_a_worse_ranker_fails_and_a_better_one_passes_where_the_log_can_tell(row):
    assert not trial(row, "worse", 0)[0]
    assert trial(row, "better", 0)[0] == (row not in CANNOT_TELL)


def test_the_command_counts_what_its_processes_find():
    words = "-m experiments.benchmarks.verdict --logs 3 --rows independent --processes 1"
    printed = subprocess.check_output([sys.executable, *words.split()], text=True)
    title, _, worse, better, *_ = printed.splitlines()[2].strip("| ").split(" | ")
    assert (title, worse, better) == (ROWS["independent"].title, "0.0%", "100.0%")
