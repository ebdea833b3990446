"""Turns the text that LightGBM's `save_model` writes, from version 2.0.7 on, into a model."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.types import NODE, Model, Schema, Task, Tree
from stages.ingest.columns.missing import with_marker
from stages.model.double_thresholds import pair_thresholds
from stages.model.foreign import (
    GivenCategories,
    UnsupportedError,
    by_feature,
    category_names,
    reading_file,
)
from stages.model.forest import check_model, join_trees
from stages.model.lightgbm.categories import Feature, number_categories, place_names
from stages.model.trees import bit_set, is_numeric
from stages.objective import link_of

Fields = dict[str, str]
"""The `key=value` lines of the file's head or of one tree, or the training parameters."""

# Each has the link, and so gives the predictions, of the objective that it is read as.
_OBJECTIVES = {
    "lambdarank": "rank:ndcg",
    "rank_xendcg": "rank:xendcg",
    **dict.fromkeys(("regression", "huber", "fair", "custom"), "reg:squarederror"),
    **dict.fromkeys(("regression_l1", "mape"), "reg:absoluteerror"),
    "poisson": "count:poisson",
    **dict.fromkeys(("tweedie", "gamma"), "reg:tweedie"),
    "quantile": "reg:quantileerror",
    **dict.fromkeys(("binary", "cross_entropy", "xentropy"), "binary:logistic"),
    "multiclass": "multi:softprob",
}
_START = re.compile(rb"(\xef\xbb\xbf)?tree\s+(version|num_class)=")
# Files before version 2.2 go straight from their trees to the importances.
_END_OF_TREES = re.compile(r"\n(end of trees|feature importances:)")
# A split's `decision_type` holds these two flags, and above them what counts as missing.
_BY_SET, _DEFAULT_LEFT = 1, 2
_NO_MISSING, _ZERO_IS_MISSING, _NAN_IS_MISSING = 0, 1, 2


def is_lightgbm(path: Path) -> bool:
    """Whether `path` is a file that starts as LightGBM's models do."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(_START.match(stream.read(32)))


def read_lightgbm(path: Path, categories: GivenCategories | None = None) -> Model:
    """A model that scores as LightGBM does. `categories` replaces the file's own lists of names."""
    with reading_file(path, "LightGBM"):
        model = _model(path.read_text(encoding="utf-8-sig"), categories)
        check_model(model)
    return model


def _model(text: str, given: GivenCategories | None) -> Model:
    if not (end := _END_OF_TREES.search(text)):
        raise ValueError("it stops before the end of its trees")
    body, rest = text[: end.start()], text[end.end() :]
    if "\nparameters:" in rest and "\nend of parameters" not in rest:
        raise ValueError("it stops before the end of its parameters")
    head, *stored = map(_fields, body.split("\nTree="))
    if "version" not in head and not all("num_cat" in tree for tree in stored):
        raise UnsupportedError("it is from LightGBM before 2.0.7. Train it with a later version.")
    settings = dict(re.findall(r"(?m)^\[(\w+): (.*)\] *$", rest))
    task, scale = _task(head, settings)
    if "average_output" in head and stored:
        scale /= len(stored) // task.outputs

    keys = "decision_type", "split_feature", "threshold"
    splits = {key: " ".join(tree[key] for tree in stored) for key in keys}
    kinds, doubles = _numbers(splits, "decision_type", int), _numbers(splits, "threshold")
    split_features = _numbers(splits, "split_feature", int)
    by_value = kinds & _BY_SET == 0
    features = _features(head, settings, split_features[by_value], doubles[by_value])
    names = tuple(feature.name for feature in features)
    if given is None:
        lists = json.loads(rest.partition("\npandas_categorical:")[2] or "null") or []
        named = place_names(features, [*map(category_names, lists)])
    else:
        named = by_feature(given, names)
    categories, codes = number_categories(features, named)

    trees = [_tree(tree, scale, codes) for tree in stored]
    forest = join_trees([tree for tree, _ in trees])
    numeric = is_numeric(forest.nodes)
    forest.nodes["threshold"][numeric], table = pair_thresholds(
        forest.nodes["feature"][numeric],
        np.concatenate([np.empty(0), *(thresholds for _, thresholds in trees)])[numeric],
    )
    marker = _missing_marker(kinds[by_value], np.isin(split_features, [*categories]).any())
    schema = replace(with_marker(Schema(names, categories), marker), double_thresholds=table)
    return Model(forest, task, schema)


def _fields(block: str) -> Fields:
    lines = (line.rstrip(" ").partition("=") for line in block.split("\n"))
    return {key: value for key, _, value in lines}


def _numbers(tree: Fields, key: str, dtype: type = np.float64) -> np.ndarray:
    return np.array(tree[key].split(), dtype)


def _task(head: Fields, settings: Fields) -> tuple[Task, float]:
    """The task, and the factor that turns LightGBM's raw scores into our margins."""
    name, *words = head.get("objective", "custom").split()
    if name not in _OBJECTIVES or "sqrt" in words:
        raise UnsupportedError(
            f"its objective is {head['objective']}, and Rankline reads {', '.join(_OBJECTIVES)}."
        )
    outputs = int(head["num_tree_per_iteration"])
    objective = "multi:softprob" if outputs > 1 else _OBJECTIVES[name]
    options: dict[str, Any] = {"ndcg_exp_gain": True}
    if outputs > 1:
        options["num_class"] = outputs
    # Early files lack their parameters. These two change no score, so LightGBM's defaults do.
    if name == "quantile":
        options["quantile_alpha"] = [float(settings.get("alpha", 0.9))]
    if name == "tweedie":
        options["tweedie_variance_power"] = float(settings.get("tweedie_variance_power", 1.5))
    task = Task(objective, np.zeros(outputs, np.float32), options)
    is_early_forest = "average_output" in head and head.get("version", "v2") == "v2"
    if is_early_forest and link_of(task) != "identity":
        raise UnsupportedError(
            "it is a random forest from LightGBM before 2.3, and does not say whether its leaves "
            "are margins or predictions. Train it with a later version."
        )
    slope = next((float(word[8:]) for word in words if word.startswith("sigmoid:")), 1.0)
    return task, slope


def _features(
    head: Fields, settings: Fields, split_features: np.ndarray, thresholds: np.ndarray
) -> list[Feature]:
    """`feature_infos` gives each as `[least:greatest]`, as its categories `3:1:2`, or as `none`."""
    names = head["feature_names"].split(" ")
    if names == [f"Column_{feature}" for feature in range(len(names))]:
        names = [f"f{feature}" for feature in range(len(names))]
    chosen = settings.get("categorical_feature", "").split(",")
    # A threshold is the middle of two values, so between whole numbers it is a multiple of 0.5.
    halves = 2 * thresholds.clip(-1e15, 1e15)
    has_fractions = set(split_features[abs(halves - halves.round()) > 1e-6].tolist())
    features = []
    for place, (name, info) in enumerate(zip(names, head["feature_infos"].split(), strict=True)):
        if info == "none":
            features.append(Feature(name, str(place) in chosen, ()))
        elif info.startswith("["):
            ends = [float(end) for end in info[1:-1].split(":")]
            is_whole = place not in has_fractions and all(e >= 0 and e.is_integer() for e in ends)
            features.append(Feature(name, False, [*map(int, ends)] if is_whole else None))
        else:
            seen = sorted(value for value in map(int, info.split(":")) if value >= 0)
            features.append(Feature(name, True, seen))
    return features


def _missing_marker(kinds: np.ndarray, splits_categories: np.bool_) -> float | None:
    """0 for a model trained with `zero_as_missing`. `kinds` are of the splits by value only, as
    LightGBM 2 sets the same bits on splits by set, where they mean nothing."""
    if _ZERO_IS_MISSING not in kinds >> 2:
        return None
    if splits_categories:
        raise UnsupportedError("it has both zero_as_missing and categorical features.")
    if _NAN_IS_MISSING in kinds >> 2:
        raise UnsupportedError("only some of its trees were trained with zero_as_missing.")
    return 0.0


def _tree(
    stored: Fields, scale: float, codes: dict[int, dict[int, int]]
) -> tuple[Tree, np.ndarray]:
    """The tree without its thresholds, and each node's threshold as a float64."""
    if stored.get("is_linear", "0") != "0":
        raise UnsupportedError("its leaves are linear. Train it with linear_tree=false.")
    kinds = _numbers(stored, "decision_type", int)
    is_set = (kinds & _BY_SET).astype(bool)
    # LightGBM sends a set's members left, and we send them right.
    children = np.column_stack([_numbers(stored, f"{s}_child", int) for s in ("left", "right")])
    children[is_set] = children[is_set, ::-1]
    # Split s keeps its children at 2s + 1 and 2s + 2. A negative child is the leaf ~child.
    order = np.concatenate([[0 if len(kinds) else -1], children.ravel()])
    is_split = order >= 0
    splits, leaves = order[is_split], ~order[~is_split]

    thresholds = _numbers(stored, "threshold")
    # Where a feature had no missing values in training, LightGBM reads one as 0.
    default_left = np.where(kinds >> 2 == _NO_MISSING, thresholds >= 0, kinds & _DEFAULT_LEFT)
    nodes = np.zeros(len(order), NODE)
    nodes["feature"] = nodes["left"] = -1
    for name, values in {
        "feature": _numbers(stored, "split_feature", int),
        "left": 2 * np.arange(len(kinds)) + 1,
        "default_left": is_set | default_left.astype(bool),
        "gain": _numbers(stored, "split_gain"),
        "value": _numbers(stored, "internal_value") * scale,
        "cover": _numbers(stored, "internal_count"),
    }.items():
        nodes[name][is_split] = values[splits]
    nodes["value"][~is_split] = _numbers(stored, "leaf_value")[leaves] * scale
    nodes["cover"][~is_split] = _numbers(stored, "leaf_count")[leaves] if len(kinds) else 1
    by_node = np.zeros(len(order))
    by_node[is_split] = thresholds[splits]

    words: list[int] = []
    if is_set.any():
        starts = _numbers(stored, "cat_boundaries", int)
        bits = _numbers(stored, "cat_threshold", int)
        for node in np.flatnonzero(is_split)[is_set[splits]]:
            # The threshold of a split by set is the number of its set.
            index, code_of = int(by_node[node]), codes[nodes["feature"][node]]
            octets = bits[starts[index] : starts[index + 1]].astype("<u4").view(np.uint8)
            members = np.flatnonzero(np.unpackbits(octets, bitorder="little")).tolist()
            own = bit_set([code_of[member] for member in members])
            nodes["category_start"][node], nodes["category_words"][node] = len(words), len(own)
            words += own
    return Tree(nodes, np.array(words, np.uint32)), by_node
