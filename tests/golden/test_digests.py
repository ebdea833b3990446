import json
from functools import partial

import pytest

from stages.core.backend import open_backend
from stages.core.together import together
from tests.golden.cases import CASES, digest
from tests.golden.runs import RUNS, run_digest
from tests.golden.write import DIGESTS


@pytest.fixture(scope="module")
def golden():
    return json.loads(DIGESTS.read_text(encoding="utf-8"))["digests"]


def test_every_case_gives_its_own_model(golden):
    assert golden.keys() == CASES.keys()
    assert len(set(golden.values())) == len(CASES)


@pytest.mark.parametrize("name", CASES)
def test_the_cpu_gives_the_gpus_model_at_any_thread_count(golden, cpu, name):
    assert digest(CASES[name], open_backend("cpu", 1)) == golden[name]
    assert digest(CASES[name], cpu, eager=True) == golden[name]


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_the_gpu_repeats_it_step_by_step(golden, cuda, name):
    assert digest(CASES[name], cuda, eager=True) == golden[name]


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_the_gpu_repeats_it_within_a_t4s_limits(golden, name):
    small = open_backend("cuda")
    small.multiprocessors, small.threads_per_multiprocessor = 40, 1024
    small.shared_bytes_per_block = 64 << 10
    assert digest(CASES[name], small) == golden[name]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_models_trained_at_once_are_those_trained_alone(golden, device):
    backend, names = open_backend(device), [*CASES][: 6 if device == "cpu" else None]
    tasks = [partial(digest, CASES[name], backend) for name in names]
    assert together(tasks, 8) == [golden[name] for name in names]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", RUNS)
def test_a_whole_run_gives_the_gpus_model(name, device):
    assert run_digest(name, device) == json.loads(DIGESTS.read_text(encoding="utf-8"))["runs"][name]
