"""Each folder holds what the release of that commit stored, beside the data that it read.

e50b7a3   trained, validated (pipeline=cv), compared (with stump.json), and a pickled Ranker
3be3562   gated (data.test_fraction, a baseline column and a gate), compared, and two pickles.
          To keep them small, these runs lack their report.html and their model's wheel.
"""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def in_a_copy_of(tmp_path, monkeypatch):
    def enter(release):
        monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(release), tmp_path / "copy"))

    return enter
