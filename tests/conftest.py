import os
import signal
from pathlib import Path

import pytest

from stages.core.backend import cuda_obstacle, open_backend
from stages.core.backend.cpu import CpuBackend

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
HAS_GPU = cuda_obstacle() is None


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(scope="session")
def cpu():
    """Three threads however little the work, so that small tests cross thread boundaries."""
    return CpuBackend(3, work_per_thread=1)


@pytest.fixture(scope="session")
def cuda():
    """The CUDA kernels: on the GPU where there is one, and emulated elsewhere."""
    if HAS_GPU:
        return open_backend("cuda")
    from tests.emulator import emulated_backend

    return emulated_backend()


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def interruptible():
    """Makes SIGINT raise: a suite that a shell starts in the background inherits it ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not ours to ship."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RANKLINE_TEST_DATA", beside))
    if not folder.is_dir():
        pytest.skip("set RANKLINE_TEST_DATA to the folder of public data sets")
    return folder
