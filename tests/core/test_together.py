import threading
import time
from functools import partial

import pytest

from stages.core.together import Room, allow, giving_way, is_helper, together


def test_tasks_wait_side_by_side_and_run_host_code_one_at_a_time(cpu):
    pair, running = threading.Barrier(2, timeout=30), []

    def task(number):
        for _ in range(3):
            running.append(number)
            time.sleep(0.002)
            assert running == [number]
            running.clear()
            with giving_way(cpu):
                pair.wait()
        return number

    assert together([partial(task, number) for number in range(6)], 2) == [*range(6)]


@pytest.mark.parametrize("room", [1, 3])
def test_no_more_run_at_once_than_the_tasks_allow(cpu, room):
    all_there = threading.Barrier(room, timeout=30)

    def task():
        allow(Room(room))
        with giving_way(cpu):
            all_there.wait()
        return threading.get_ident(), is_helper()

    threads = set(together([task] * 6))
    assert sorted(helps for _, helps in threads) == [False] + [True] * (room - 1)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("place", [0, 1])
def test_an_error_ends_the_other_tasks(cpu, error, place):
    before = threading.active_count()

    def task(fails):
        while True:
            with giving_way(cpu):
                time.sleep(0.001)
            if fails:
                raise error

    with pytest.raises(error):
        together([partial(task, number == place) for number in range(5)], 3)
    assert threading.active_count() <= before
