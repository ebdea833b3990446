import pytest

from stages.core.errors import UserError
from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.objective import ObjectiveParams
from stages.training import Settings, train
from tests.growth.growing import problem


@pytest.mark.parametrize(("scale", "learning_rate"), [(1e25, 0.3), (10.0, 1e39)])
def test_a_model_beyond_float32_is_an_error(cpu, scale, learning_rate):
    x, pairs = problem()
    data = from_arrays(x, pairs[:, 0] * scale, backend=cpu)
    settings = Settings(
        1, objective=ObjectiveParams("reg:squarederror"), tree=TreeParams(learning_rate)
    )
    with pytest.raises(UserError, match="outgrown float32"):
        train(data, settings, cpu)
