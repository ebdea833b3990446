import numpy as np
import pytest

from stages.core.types import Scores, Task
from stages.model import apply_link


@pytest.mark.parametrize(("objective", "outputs"), [("binary:logistic", 1), ("multi:softprob", 5)])
def test_probabilities_are_right_and_the_same_on_both_devices(cpu, cuda, objective, outputs):
    margins = np.random.default_rng(0).normal(0, 30, (outputs, 500)).astype("f4")
    margins[0, :4] = 3e38, -3e38, 0, 800
    task = Task(objective, np.zeros(outputs, "f4"))
    on_cpu, on_gpu = (
        backend.to_host(apply_link(Scores(backend.to_device(margins)), task, backend))
        for backend in (cpu, cuda)
    )
    assert on_cpu.tobytes() == on_gpu.tobytes()
    rivals = np.r_[margins, np.zeros((int(outputs == 1), 500))]
    expected = np.exp(margins - np.logaddexp.reduce(rivals))
    np.testing.assert_allclose(on_cpu, expected, rtol=1e-6, atol=1e-30)
