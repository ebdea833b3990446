"""The data as the trees see it: a column with target statistics is a number like any other."""

from dataclasses import replace

import numpy as np

from stages.core.backend import Backend
from stages.core.types import Dataset, Schema
from stages.target_statistics.columns import read_codes, with_columns
from stages.target_statistics.means import TargetStatistics


def encode_training(data: Dataset, statistics: TargetStatistics, backend: Backend) -> Dataset:
    return _as_numbers(data, statistics.rows, backend)


def encode_held_out(data: Dataset, statistics: TargetStatistics, backend: Backend) -> Dataset:
    """For data that gave no label to the statistics."""
    columns = {
        feature: np.append(statistics.tables[feature], np.float32(0)).take(codes, mode="clip")
        for feature, codes in read_codes(data, list(statistics.tables), backend).items()
    }
    return _as_numbers(data, columns, backend)


def recoded(data: Dataset, schema: Schema, backend: Backend) -> Dataset:
    """`data` with the codes of `schema`, where that numbers the categories in another order.

    The training data's codes are not those of a model with target statistics.
    """
    own = data.schema.categories
    moved = [
        feature
        for feature, texts in schema.categories.items()
        if (ours := own.get(feature, texts)) is not texts
        and ours[: len(texts)] != texts[: len(ours)]
    ]
    if not moved:
        return data
    columns = {}
    for feature, codes in read_codes(data, moved, backend).items():
        code_of = {text: code for code, text in enumerate(schema.categories[feature])}
        new_codes = [*(code_of.get(text, np.nan) for text in own[feature]), np.nan]
        columns[feature] = np.array(new_codes, np.float32)[codes]
    return replace(with_columns(data, columns, backend), schema=schema)


def _as_numbers(data: Dataset, columns: dict[int, np.ndarray], backend: Backend) -> Dataset:
    left = {f: texts for f, texts in data.schema.categories.items() if f not in columns}
    schema = replace(data.schema, categories=left)
    return replace(with_columns(data, columns, backend), schema=schema)
