"""`.ci/run` passes `--no-skips`, so that a missing tool or data set cannot pass for success."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

TESTS = """
import unittest, pytest

def test_runs(): pass
def test_in_the_body(): pytest.importorskip("no_such_library")
def test_by_unittest(): raise unittest.SkipTest("as scikit-learn's checks do")
def test_in_a_fixture(public_data): pass

@pytest.mark.skipif(True, reason="no server")
def test_by_a_mark(): pass

@pytest.mark.parametrize("case", [])
def test_without_cases(case): pass

@pytest.mark.gpu
def test_for_a_gpu(): pytest.skip("no NCCL")
"""


def test_every_kind_of_skip_fails_but_that_of_a_gpu_test(tmp_path):
    here = Path(__file__).parent
    shutil.copy(here / "conftest.py", tmp_path)
    (tmp_path / "test_each.py").write_text(TESTS)
    (tmp_path / "test_whole.py").write_text("import pytest; pytest.importorskip('no_such_library')")
    options = "--no-skips", "--continue-on-collection-errors", "--junit-xml=results.xml"
    settings = {"PYTHONPATH": str(here.parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=tmp_path,
        env=os.environ | settings | {"RANKLINE_TEST_DATA": ""},
        capture_output=True,
    )
    cases = ElementTree.parse(tmp_path / "results.xml").iter("testcase")
    outcomes = {case.get("name").partition("[")[0]: [each.tag for each in case] for case in cases}
    assert done.returncode == 1
    assert outcomes == {
        "test_whole": ["error"],
        "test_runs": [],
        "test_in_the_body": ["failure"],
        "test_by_unittest": ["failure"],
        "test_in_a_fixture": ["error"],
        "test_by_a_mark": ["error"],
        "test_without_cases": ["error"],
        "test_for_a_gpu": ["skipped"],
    }
