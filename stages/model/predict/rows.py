"""How a data set's rows reach the kernels that include decision.cuh, and come back."""

from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import BatchedRows, Dataset, Model, SparseRows, Targets


def row_arguments(data: Dataset) -> tuple[Any, ...]:
    """The kernel arguments that fill `Rows` in decision.cuh, for dense or sparse features."""
    features = data.features
    assert not isinstance(features, BatchedRows), "kernels take one batch at a time"
    width = features.shape[1]
    if isinstance(features, SparseRows):
        return features.values, features.starts, features.features, width, features.absent_is_zero
    return features.reshape(-1), None, None, width, False


def in_input_order(values: np.ndarray, targets: Targets, axis: int = 0) -> np.ndarray:
    """`values` has the rows along `axis`, as grouping by query has left them."""
    order = targets.input_rows
    return values if order is None else values.take(order.argsort(), axis)


def check_width(model: Model, data: Dataset) -> None:
    """Refuses data with more or fewer features than the model has."""
    width = data.features.shape[1]
    if width != len(model.schema.names):
        raise UserError(
            f"{data.targets.source} has {width} features, and the model was trained on "
            f"{len(model.schema.names)}. Give it the same features in the same order."
        )
