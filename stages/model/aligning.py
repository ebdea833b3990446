"""Fits a model from elsewhere to the columns and category codes of the data at hand."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from stages.core.errors import UserError
from stages.core.types import NODE, Forest, Model, Schema, Tree
from stages.ingest.columns.categories import AmbiguousCategory, Categories
from stages.ingest.messages import listed, quoted
from stages.model.double_thresholds import rounding_to_nearest
from stages.model.forest import join_trees
from stages.model.relative import scoring_model, used_features
from stages.model.trees import (
    codes_in_sets,
    is_categorical,
    is_numeric,
    right_going_codes,
    split_forest,
)

_MOST_WORDS = np.iinfo(NODE["category_words"]).max


class _Recoding:
    """The new code of each of a feature's old categories, which are all among the new."""

    def __init__(self, old: tuple[str, ...], new: tuple[str, ...]) -> None:
        code_of = {text: code for code, text in enumerate(new)}
        self.codes = np.array([code_of[text] for text in old], np.int64)
        self.count, self.changes = len(new), old != new


def is_unnamed(schema: Schema) -> bool:
    """Whether the features' names were made up from their positions."""
    first, count = schema.index_base or 0, len(schema.names)
    return bool(schema.headerless) or any(
        schema.names == tuple(f"f{index}" for index in range(start, start + count))
        for start in (0, first)
    )


def align(model: Model, schema: Schema, key: str, *, own_rounding: bool = False) -> Model:
    """The trees in use, reading data of `schema`. Categories that only they know are appended.

    Messages call the model `key`. Its thresholds move to suit numbers as `schema` rounds them to
    float32. With `own_rounding` they stay exact, and the data must be read by the result's schema.
    Those of relative features never move, since no form changes with its feature's offset.
    """
    columns = _columns(model.schema, schema, key)
    if own_rounding:
        schema = _with_rounding_of(model.schema, schema, columns)
    else:
        offsets = schema.offsets or {}
        moved = {f: offsets[c] for f, c in enumerate(columns.tolist()) if c in offsets}
        model = _with_offsets(rounding_to_nearest(model, moved), moved)
    model = scoring_model(model)
    forest, categories = model.forest, dict(schema.categories)
    recode: dict[int, _Recoding] = {}
    for feature in used_features(model):
        column, texts = columns[feature], model.schema.categories.get(feature)
        if column < 0:
            raise UserError(
                f"{key} splits on {quoted(model.schema.names[feature])}, which the data lacks. "
                f"It has {listed(schema.names)}."
            )
        if texts is None and column in categories:
            texts = _own_codes(forest, feature)
        if (texts is None) != (column not in categories):
            kinds = ["numbers", "categories"][:: 1 if texts is None else -1]
            raise UserError(
                f"{key} reads {quoted(schema.names[column])} as {kinds[0]}, and the data holds "
                f"{kinds[1]}. Change the column's type (or data.categorical)."
            )
        if texts is not None:
            texts = respelt(texts, categories[column])
            categories[column] = tuple(dict.fromkeys([*categories[column], *texts]))
            recode[feature] = _Recoding(texts, categories[column])
    relative = [replace(each, feature=int(columns[each.feature])) for each in model.relative or ()]
    columns = np.append(columns, len(schema.names) + np.arange(len(relative)))
    trees = [_moved(tree, columns, recode) for tree in split_forest(forest)]
    schema = replace(schema, categories=categories)
    return Model(join_trees(trees), model.task, schema, relative=tuple(relative) or None)


def with_codes(model: Model, categories: Mapping[int, tuple[str, ...]]) -> Model:
    """The same model, with these features' categories numbered in the given order."""
    own = model.schema.categories
    columns = np.arange(len(model.schema.names) + len(model.relative or ()))
    recode = {f: _Recoding(own[f], new) for f, new in categories.items() if own.get(f, new) != new}
    if not recode:
        return model
    forest = join_trees([_moved(tree, columns, recode) for tree in split_forest(model.forest)])
    schema = replace(model.schema, categories={**own, **categories})
    return replace(model, forest=forest, schema=schema)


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


def _with_rounding_of(own: Schema, data: Schema, columns: np.ndarray) -> Schema:
    """`data`, with `own`'s offsets and float64 thresholds under the data's column numbers."""
    column = columns.tolist()
    offsets = {column[f]: by for f, by in (own.offsets or {}).items() if column[f] >= 0}
    table = own.double_thresholds and tuple(
        sorted((column[int(f)], double, single) for f, double, single in own.double_thresholds)
    )
    return replace(data, offsets=offsets or None, double_thresholds=table)


def _with_offsets(model: Model, offsets: dict[int, float]) -> Model:
    """With thresholds for features that have these offsets subtracted, in place of its own."""
    own, nodes = model.schema.offsets or {}, model.forest.nodes.copy()
    for feature in {*own, *offsets}:
        if (old := own.get(feature, 0.0)) != (new := offsets.get(feature, 0.0)):
            splits = is_numeric(nodes) & (nodes["feature"] == feature)
            nodes["threshold"][splits] = moved_thresholds(nodes["threshold"][splits], old, new)
    return replace(model, forest=replace(model.forest, nodes=nodes))


def _own_codes(forest: Forest, feature: int) -> tuple[str, ...] | None:
    """The categories of a feature that is read as numbers but split by sets, if it is one."""
    count = codes_in_sets(split_forest(forest)).get(feature)
    return None if count is None else tuple(map(str, range(count)))


def _moved(tree: Tree, columns: np.ndarray, recode: dict[int, _Recoding]) -> Tree:
    """The tree with each feature's number replaced by its column, and its categories recoded."""
    nodes, sets, words = tree.nodes.copy(), [np.zeros(0, np.uint32)], 0
    is_recoded = np.isin(nodes["feature"], [f for f, new in recode.items() if new.changes])
    for node in np.flatnonzero(is_categorical(nodes) | is_recoded):
        sets.append(_new_set(tree, node, recode.get(nodes["feature"][node])))
        nodes["category_start"][node], nodes["category_words"][node] = words, len(sets[-1])
        words += len(sets[-1])
    nodes["feature"] = np.where(nodes["feature"] >= 0, columns[nodes["feature"]], -1)
    return Tree(nodes, np.concatenate(sets))


def _new_set(tree: Tree, node: np.integer, recoding: _Recoding | None) -> np.ndarray:
    """The bit set of the new codes that go right. A threshold on the old codes is a set too."""
    split = tree.nodes[node]
    if recoding is None:
        return tree.categories[split["category_start"] :][: split["category_words"]]
    if split["category_words"]:
        old = np.array(right_going_codes(tree, node), np.int64)
        goes_right = np.zeros(recoding.count, bool)
        goes_right[recoding.codes[old[old < len(recoding.codes)]]] = True
    else:
        goes_right = np.full(recoding.count, not split["default_left"])
        goes_right[recoding.codes] = np.arange(len(recoding.codes)) >= split["threshold"]
    words = int(np.flatnonzero(goes_right).max(initial=0)) // 32 + 1
    if words > _MOST_WORDS:
        raise UserError(
            f"A model cannot be fitted to the codes of other data once a column has over "
            f"{32 * _MOST_WORDS:,} categories. Train it from the start, without init_model."
        )
    octets = np.packbits(goes_right[: 32 * words], bitorder="little")
    return np.pad(octets, (0, 4 * words - len(octets))).view("<u4")


def respelt(names: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """`names`, each as `known` spells it, where that leaves them distinct."""
    categories, taken, result = Categories(known), set(names), list(names)
    for at, name in enumerate(names):
        with suppress(AmbiguousCategory):
            if (code := categories.code(name)) is not None and known[code] not in taken:
                result[at] = known[code]
                taken.add(known[code])
    return tuple(result)


def moved_thresholds(thresholds: np.ndarray, old_offset: float, new_offset: float) -> np.ndarray:
    """Thresholds that part the same values under another offset, as nearly as float32 allows."""
    below = np.nextafter(thresholds, np.float32(-np.inf))
    # What rounded up to a threshold went right, so the true boundary lies half a step below it.
    boundaries = (thresholds.astype(np.float64) + below) / 2
    moved = (boundaries + (old_offset - new_offset)).astype(np.float32)
    is_exact = moved == boundaries + (old_offset - new_offset)
    tie_went_left = is_exact & (boundaries.astype(np.float32) < thresholds)
    return np.where(tie_went_left, np.nextafter(moved, np.float32(np.inf)), moved)
