"""Whether data fits cuts that may come from other data."""

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Cuts, Dataset
from stages.cuts.cells import category_counts


def check_columns(data: Dataset, cuts: Cuts) -> None:
    source, columns = data.targets.source, data.features.shape[1]
    if columns != len(cuts.min_values):
        raise UserError(
            f"{source} has {columns} feature columns, but the cuts were made for "
            f"{len(cuts.min_values)}. Give it the columns of the training data."
        )
    for feature in set(data.schema.categories) ^ set(np.flatnonzero(cuts.categorical).tolist()):
        raise UserError(
            f"{source}: feature {data.schema.names[feature]!r} is categorical in only one of the "
            "data and the cuts. Declare the categorical features of the training data."
        )


def check_codes(data: Dataset, cuts: Cuts, backend: Backend) -> None:
    for feature, count in category_counts(data, backend).items():
        bins = cuts.ptrs[feature + 1] - cuts.ptrs[feature]
        if count > bins:
            raise UserError(
                f"{data.targets.source}: feature {data.schema.names[feature]!r} has code "
                f"{count - 1}, but the cuts stop at {bins - 1}. "
                "Make the cuts from data that holds every category."
            )
