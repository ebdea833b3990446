import threading
import time
from functools import partial

import pytest

from stages.core.together import together, wait_for_rounds


class Slow:
    """A device whose rounds end only when two tasks are waiting for theirs."""

    def __init__(self, cpu):
        self.own_queue, self._pair = cpu.own_queue, threading.Barrier(2, timeout=30)

    def synchronize(self):
        if threading.current_thread() is not threading.main_thread():
            self._pair.wait()


def test_tasks_wait_side_by_side_and_run_host_code_one_at_a_time(cpu):
    device, running = Slow(cpu), []

    def task(number):
        for _ in range(3):
            running.append(number)
            time.sleep(0.002)
            assert running == [number]
            running.clear()
            wait_for_rounds(device)
        return number

    assert together([partial(task, number) for number in range(6)], device, 2) == [*range(6)]


def test_an_error_ends_the_other_tasks(cpu):
    def endless():
        while True:
            wait_for_rounds(cpu)

    with pytest.raises(ZeroDivisionError):
        together([endless, lambda: 1 / 0, endless, endless], cpu, 3)
