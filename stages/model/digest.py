"""A model's fingerprint."""

import hashlib

import numpy as np

from stages.core.types import Model
from stages.model.forest import tree_of_each_node
from stages.model.relative import scoring_model


def model_digest(model: Model) -> str:
    """The SHA-256 of what decides a margin: the intercept, the splits and leaves in use, and
    what their relative features are.

    Names, gains, covers, trees after the best round and the placing of bit sets are left out.
    """
    model = scoring_model(model)
    forest, nodes = model.forest, model.forest.nodes
    is_split = nodes["feature"] >= 0
    words = np.where(is_split, nodes["category_words"], 0).astype(np.int64)
    first_words = forest.category_starts[tree_of_each_node(forest)] + nodes["category_start"]
    set_words = np.repeat(first_words - (words.cumsum() - words), words) + np.arange(words.sum())
    digest = hashlib.sha256()
    for values, kind in (
        (model.task.intercept, "<f4"),
        (forest.node_starts, "<i8"),
        (nodes["feature"], "<i4"),
        (nodes["left"][is_split], "<i4"),
        (nodes["default_left"][is_split] != 0, "u1"),
        (words[is_split], "<i4"),
        (nodes["threshold"][is_split & (words == 0)], "<f4"),
        (forest.categories[set_words], "<u4"),
        (nodes["value"][~is_split], "<f4"),
    ):
        digest.update(len(values).to_bytes(8, "little") + values.astype(kind).tobytes())
    for each in model.relative or ():
        digest.update(f"{each.form}({each.feature})".encode())
    return digest.hexdigest()
