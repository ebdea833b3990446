"""Starts a search engine on 127.0.0.1, and talks JSON to it."""

import json
import os
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

_STARTING_SECONDS = 180


class Client:
    def __init__(self, url):
        self._url = url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(self, path, body=None, method=None):
        content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self._url}/{path}", content, headers, method=method)
        try:
            with self._opener.open(request, timeout=120) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            raise AssertionError(error.read().decode()[:2000]) from None


@contextmanager
def running(command, environment, home, client, ready_path, user=None):
    """Gives `client` once `ready_path` answers."""
    with (home / "output").open("w") as output:
        process = subprocess.Popen(
            command,
            env=os.environ | environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
            user=user,
            cwd=home,
        )
    try:
        deadline = time.monotonic() + _STARTING_SECONDS
        while not _answers(client, ready_path):
            is_starting = process.poll() is None and time.monotonic() < deadline
            assert is_starting, (home / "output").read_text()
            time.sleep(0.3)
        yield client
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(client, path):
    with suppress(OSError, AssertionError):
        return client.request(path)


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]
