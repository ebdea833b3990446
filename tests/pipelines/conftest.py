import os
import signal
import socket
import subprocess
import sys
import urllib.request

import numpy as np
import pytest

from tests.pipelines.commands import wait_for


@pytest.fixture
def tiny(tmp_path):
    """Writes tiny.txt and held_out.txt, whose labels are noisy enough to keep a model learning."""
    rng = np.random.default_rng(0)
    for name in ("tiny.txt", "held_out.txt"):
        features = rng.integers(20, size=(200, 3))
        labels = (features.sum(1) + rng.integers(20, size=200)) // 20
        rows = [
            f"{label} qid:{row // 10} 1:{a} 2:{b} 3:{c}\n"
            for row, (label, (a, b, c)) in enumerate(zip(labels, features, strict=True))
        ]
        (tmp_path / name).write_text("".join(rows))
    return "data.train=tiny.txt"


class Server:
    """An MLflow server on loopback that keeps its own artifacts."""

    def __init__(self, folder):
        self._folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.uri = f"http://127.0.0.1:{self._port}"

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
        command += ["--host", "127.0.0.1", "--port", str(self._port)]
        command += ["--uvicorn-opts=--log-level=warning"]
        command += ["--backend-store-uri", f"sqlite:///{self._folder}/mlflow.db"]
        quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
        self._process = subprocess.Popen(
            command, cwd=self._folder, env=os.environ | quiet, start_new_session=True
        )
        wait_for(self._answers, self._process)

    def kill(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _answers(self):
        try:
            urllib.request.urlopen(f"{self.uri}/health").close()
        except OSError:
            return False
        return True


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"))
    server.start()
    yield server
    server.kill()
