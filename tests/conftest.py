import os
import platform
import signal
from pathlib import Path

import pytest

from stages.core.backend import cuda_obstacle, open_backend
from stages.core.backend.cpu import CpuBackend

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
HAS_GPU = cuda_obstacle() is None


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail what skips, but for a GPU")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector)


def fail_if_skipped(report, node):
    if report.skipped and node.config.getoption("--no-skips") and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        # The emulator is for x86-64, so on another processor only a GPU can run the kernels.
        lacks_emulator = "emulating CUDA" in reason and platform.machine() != "x86_64"
        if not (node.get_closest_marker("gpu") or lacks_emulator):
            report.outcome, report.longrepr = "failed", f"--no-skips: {reason}"
    return report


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
    if not (folder := os.environ.get("RANKLINE_TEST_DATA")):
        pytest.skip("set RANKLINE_TEST_DATA to the folder of public data sets")
    return Path(folder).resolve(strict=True)
