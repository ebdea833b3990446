"""Fits a model from elsewhere to the columns and category codes of the data at hand."""

from dataclasses import replace

import numpy as np

from pipelines.errors import UserError
from stages.export.trees import bit_set, is_categorical, right_going_codes, split_forest
from stages.ingest.spelling import listed, quoted
from stages.model.forest import join_trees, scoring_forest
from stages.types import Model, Schema, Tree


def is_unnamed(schema: Schema) -> bool:
    """Whether the features' names were made up from their positions."""
    first, count = schema.index_base or 0, len(schema.names)
    return bool(schema.headerless) or any(
        schema.names == tuple(f"f{index}" for index in range(start, start + count))
        for start in (0, first)
    )


def align(model: Model, schema: Schema, key: str) -> Model:
    """The trees in use, reading data of `schema`. Categories that only they know are appended."""
    columns = _columns(model.schema, schema, key)
    forest, categories = scoring_forest(model), dict(schema.categories)
    recode: dict[int, list[int]] = {}
    for feature in np.unique(forest.nodes["feature"][forest.nodes["feature"] >= 0]).tolist():
        column, texts = columns[feature], model.schema.categories.get(feature)
        if column < 0:
            raise UserError(
                f"{key} splits on {quoted(model.schema.names[feature])}, which the data lacks. "
                f"It has {listed(schema.names)}."
            )
        if (texts is None) != (column not in categories):
            kinds = ["numbers", "categories"][:: 1 if texts is None else -1]
            raise UserError(
                f"{key} reads {quoted(schema.names[column])} as {kinds[0]}, and the data holds "
                f"{kinds[1]}. Change the column, or data.categorical."
            )
        if texts is not None:
            categories[column] = tuple(dict.fromkeys([*categories[column], *texts]))
            code_of = {text: code for code, text in enumerate(categories[column])}
            recode[feature] = [code_of[text] for text in texts]
    trees = [_moved(tree, columns, recode) for tree in split_forest(forest)]
    return Model(join_trees(trees), model.task, replace(schema, categories=categories))


def _columns(own: Schema, data: Schema, key: str) -> np.ndarray:
    """The data's column for each of the model's features, or -1."""
    width = len(own.names)
    if own.index_base is not None and data.index_base is not None:
        columns = np.arange(width) + own.index_base - data.index_base
        return np.where(columns < len(data.names), columns, -1)
    if not (is_unnamed(own) or is_unnamed(data)):
        column_of = {name: column for column, name in enumerate(data.names)}
        return np.array([column_of.get(name, -1) for name in own.names])
    if width == len(data.names):
        return np.arange(width)
    if data.index_base == 1 and width == len(data.names) + 1 and is_unnamed(own):
        # XGBoost's own LibSVM reader leaves column 0 empty in a file that counts from 1.
        return np.arange(width) - 1
    raise UserError(
        f"{key} has {width} features, and the data has {len(data.names)}. "
        "Without names on both sides, they must be the same, in the same order."
    )


def _moved(tree: Tree, columns: np.ndarray, recode: dict[int, list[int]]) -> Tree:
    nodes = tree.nodes.copy()
    words: list[int] = []
    for node in np.flatnonzero(is_categorical(nodes)):
        codes = recode[nodes["feature"][node]]
        bits = bit_set([codes[code] for code in right_going_codes(tree, node) if code < len(codes)])
        nodes["category_start"][node], nodes["category_words"][node] = len(words), len(bits)
        words += bits
    nodes["feature"] = np.where(nodes["feature"] >= 0, columns[nodes["feature"]], -1)
    return Tree(nodes, np.array(words, np.uint32))
