"""Searches whose best rows stand out only within their list, and scores worked out by hand."""

import numpy as np
import polars as pl

from stages.model import scoring_forest
from stages.model.trees import split_forest
from tests.reference import scoring
from tests.reference.relative import relative_to_query

FEATURES = ["price", "stars", "age"]


def searches(queries=30, seed=0, scattered=True):
    """Lists of 1 to 9 rows, each with its own level of prices, and with some stars missing."""
    rng = np.random.default_rng(seed)
    query = np.arange(queries).repeat(rng.integers(1, 10, queries))
    price, stars, age = rng.random((3, len(query))).astype("f4")
    table = pl.DataFrame(
        {
            "search": [f"s{number}" for number in query],
            "label": np.digitize(stars - price + age / 3, [0, 0.5]),
            "price": price + (100 * rng.random(queries, "f4"))[query],
            "stars": np.where(rng.random(len(query)) < 0.2, np.nan, stars + query).astype("f4"),
            "age": age,
        }
    )
    return table[rng.permutation(len(query))] if scattered else table


def columns_by_hand(model, table):
    cells, ids = table.select(FEATURES).to_numpy(), table["search"].to_numpy()
    forms = [relative_to_query(cells[:, each.feature], ids, each.form) for each in model.relative]
    return np.column_stack([cells, *forms]).astype("f4")


def scores_by_hand(model, table):
    trees, columns = split_forest(scoring_forest(model)), columns_by_hand(model, table)
    return scoring.margins(trees, columns, model.task.intercept[:, None])[0].tolist()
