import sys
from types import SimpleNamespace

import pytest

from stages.core.backend import cuda_obstacle, open_backend
from stages.core.errors import UserError


def with_gpu(monkeypatch, major, minor):
    runtime = SimpleNamespace(
        CUDARuntimeError=RuntimeError,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda _: {"name": b"Tesla", "major": major, "minor": minor},
    )
    cuda = SimpleNamespace(runtime=runtime, Device=lambda: SimpleNamespace(id=0))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))


def test_an_old_gpu_gives_way_to_the_cpu_unless_it_is_asked_for(monkeypatch):
    with_gpu(monkeypatch, 6, 1)
    assert open_backend("auto", 1).name == "cpu"
    with pytest.raises(UserError, match=r"Tesla has compute capability 6\.1.*7\.5"):
        open_backend("cuda")


@pytest.mark.parametrize(("major", "minor"), [(7, 5), (10, 0)])
def test_a_t4_or_later_will_do(monkeypatch, major, minor):
    with_gpu(monkeypatch, major, minor)
    assert cuda_obstacle() is None
