import pytest

from stages.cluster.devices import deal_gpus


@pytest.mark.parametrize(
    ("visible", "dealt"),
    [
        ([[7, 8], [7, 8]], [7, 8]),
        ([[7, 8], [7, 8], [7, 8]], [7, 8, 7]),
        ([[8, 9, 7], [9, 7, 8], [7, 8, 9]], [8, 9, 7]),
        ([[7], [], [5, 6]], [7, None, 5]),
    ],
    ids=["one each", "more workers than GPUs", "each told its own first", "three machines"],
)
def test_workers_take_the_least_used_gpu(visible, dealt):
    assert deal_gpus(visible) == dealt
