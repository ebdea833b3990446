import signal
import subprocess
import sys

PROGRAM = """
import time, joblib
from pipelines.sweeps.orphans import end_with_parent

def job():
    end_with_parent()
    print("working", flush=True)
    time.sleep(60)

joblib.Parallel(2)(joblib.delayed(job)() for _ in range(2))
"""


def test_workers_end_when_their_parent_is_killed():
    command = [sys.executable, "-c", PROGRAM]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert all(b"working" in parent.stdout.readline() for _ in range(2))
        parent.send_signal(signal.SIGKILL)
        # The pipe closes only once every worker has ended.
        parent.communicate(timeout=30)
