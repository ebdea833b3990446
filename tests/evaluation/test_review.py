import numpy as np
import pytest

from stages.growth import TreeParams
from stages.ingest import from_arrays
from stages.objective import ObjectiveParams
from stages.training import Settings, train


def warnings_of(backend, labels, name="rank:ndcg", **tree):
    data = from_arrays(np.array([[0.0], [1.0]]), labels, backend=backend)
    settings = Settings(2, objective=ObjectiveParams(name), tree=TreeParams(**tree))
    return train(data, settings, backend).warnings


def test_two_rows_name_the_setting_that_lets_them_split(cpu):
    (warning,) = warnings_of(cpu, [0, 1])
    assert "No tree could split" in warning
    assert "tree.min_child_weight=1" in warning
    assert warnings_of(cpu, [0, 1], min_child_weight=0) == ()


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ([1, 1], {}, "data.label"),
        ([0, 1], {"name": "reg:squarederror", "min_split_loss": 9}, "tree.min_split_loss"),
    ],
)
def test_other_causes_of_no_split_are_named(cpu, labels, options, cause):
    assert cause in warnings_of(cpu, labels, **options)[0]


def test_a_learning_rate_of_zero_is_pointed_out(cpu):
    (warning,) = warnings_of(cpu, [0, 1], min_child_weight=0, learning_rate=0)
    assert "tree.learning_rate=0" in warning


def test_splits_on_ids_are_pointed_out_unless_they_are_smoothed(cpu):
    random = np.random.default_rng(0)
    x = np.column_stack([random.integers(150, size=600), random.random(600)])
    data = from_arrays(
        x, random.random(600), categorical=[0], feature_names=["a", "b"], backend=cpu
    )

    def warnings(**tree):
        settings = Settings(
            2, objective=ObjectiveParams("reg:squarederror"), tree=TreeParams(**tree)
        )
        return train(data, settings, cpu).warnings

    (warning,) = warnings()
    assert "large categories: 'a' (" in warning
    assert warnings(cat_smooth=0.1) == ()
