import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import rankline
from pipelines import RELEASE
from tests.pipelines.commands import environment

FIT = "rankline.Ranker(n_estimators=1, device='cpu').fit([[0.0], [1.0]], [0, 1], qid=[1, 1])"


def python(folder, code):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment(), capture_output=True, text=True
    )


def own_package(folder, name):
    (folder / name).mkdir()
    (folder / name / "__init__.py").write_text("OWNER = 'project'\n")


@pytest.mark.parametrize("name", rankline.__all__)
def test_each_public_name_is_there(name):
    assert getattr(rankline, name).__name__.rpartition(".")[2] == name


def test_the_version_is_the_packages_and_the_one_that_runs_record():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert rankline.__version__ == project["project"]["version"] == RELEASE


def test_importing_the_package_loads_nothing_heavy(tmp_path):
    loaded = python(tmp_path, "import sys, rankline; print(*sys.modules)").stdout.split()
    assert "rankline" in loaded
    assert not {"numpy", "stages", "pipelines"} & set(loaded)


def test_estimators_work_beside_a_users_own_pipelines_package(tmp_path):
    own_package(tmp_path, "pipelines")
    done = python(tmp_path, f"import pipelines, rankline; {FIT}; print(pipelines.OWNER)")
    assert done.stdout == "project\n", done.stderr


@pytest.mark.parametrize(("package", "name"), [("pipelines", "run"), ("stages", "Ranker")])
def test_a_package_that_shadows_ours_is_named(tmp_path, package, name):
    own_package(tmp_path, package)
    said = python(tmp_path, f"from rankline import {name}").stderr
    assert f"{package}{os.sep}__init__.py shadows Rankline's own package" in said
