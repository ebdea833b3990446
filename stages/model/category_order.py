"""Stores target statistics in a model, as the order of its categories.

A threshold on a statistic parts the categories in two. Once they are numbered by rising statistic,
it is a threshold on the code: scoring needs no table, and a split takes no more room for a million
categories than for ten.
"""

from dataclasses import replace

import numpy as np

from stages.core.types import Model
from stages.ingest.params import MAX_CATEGORIES
from stages.model.aligning import with_codes
from stages.target_statistics import TargetStatistics


def order_categories(model: Model, statistics: TargetStatistics) -> Model:
    """`model` has thresholds on the statistics, and the schema of the data as it was read."""
    nodes, categories = model.forest.nodes.copy(), dict(model.schema.categories)
    as_written = {}
    for feature, table in statistics.tables.items():
        texts = categories[feature]
        table = np.pad(table, (0, len(texts) - len(table)))
        order = table.argsort(kind="stable")
        splits = nodes["feature"] == feature
        thresholds = nodes["threshold"][splits]
        nodes["default_left"][splits] = thresholds > 0
        nodes["threshold"][splits] = table[order].searchsorted(thresholds)
        categories[feature] = tuple(map(texts.__getitem__, order.tolist()))
        if len(texts) <= MAX_CATEGORIES and all(t == str(code) for code, t in enumerate(texts)):
            as_written[feature] = texts
    ordered = replace(
        model,
        forest=replace(model.forest, nodes=nodes),
        schema=replace(model.schema, categories=categories),
    )
    # An array gives its categories as codes, which must keep their meaning.
    return with_codes(ordered, as_written)
