"""Turns the text that LightGBM's `save_model` writes into a model."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import NODE, Model, Schema, Task, Tree
from stages.ingest.markers import with_marker
from stages.ingest.params import MAX_CATEGORIES
from stages.model.forest import check_model, join_trees
from stages.model.trees import bit_set, decimals

Fields = dict[str, str]

# Each has the link, and so gives the predictions, of the objective that it is read as.
_OBJECTIVES = {
    "lambdarank": "rank:ndcg",
    "rank_xendcg": "rank:xendcg",
    **dict.fromkeys(("regression", "huber", "fair", "custom"), "reg:squarederror"),
    **dict.fromkeys(("regression_l1", "mape"), "reg:absoluteerror"),
    "poisson": "count:poisson",
    **dict.fromkeys(("tweedie", "gamma"), "reg:tweedie"),
    "quantile": "reg:quantileerror",
    **dict.fromkeys(("binary", "cross_entropy"), "binary:logistic"),
    "multiclass": "multi:softprob",
}
_START = re.compile(rb"(\xef\xbb\xbf)?tree\s+version=")
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NO_MISSING, _ZERO_IS_MISSING = 0, 1
_PAST_FLOAT32_BITS = (1 << 20) - 1


class _UnsupportedError(Exception):
    """The model is sound, and Rankline has no equal of it."""


def is_lightgbm(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(_START.match(stream.read(32)))


def read_lightgbm(path: Path) -> Model:
    try:
        model = _model(path.read_text(encoding="utf-8-sig"))
        check_model(model)
    except _UnsupportedError as error:
        raise UserError(f"{path} cannot be imported: {error}") from error
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is damaged: {fault}. Save it again from LightGBM.") from error
    return model


def _model(text: str) -> Model:
    body, end, rest = text.partition("\nend of trees")
    if not end:
        raise ValueError("it stops before the end of its trees")
    head, *stored = map(_fields, body.split("\nTree="))
    settings = dict(re.findall(r"(?m)^\[(\w+): (.*)\]$", rest))
    task, scale = _task(head, settings)
    if "average_output" in head:
        scale /= len(stored) // task.outputs
    categories, codes = _categories(head, settings, rest)
    trees = [_tree(tree, scale, codes) for tree in stored]

    names = tuple(head["feature_names"].split(" "))
    if names == tuple(f"Column_{feature}" for feature in range(len(names))):
        names = tuple(f"f{feature}" for feature in range(len(names)))
    kinds = {int(kind) for tree in stored for kind in tree["decision_type"].split()}
    marker = 0.0 if any(kind >> 2 == _ZERO_IS_MISSING for kind in kinds) else None
    if marker is not None and any(kind & _CATEGORICAL for kind in kinds):
        raise _UnsupportedError("it has both zero_as_missing and categorical features.")
    return Model(join_trees(trees), task, with_marker(Schema(names, categories), marker))


def _fields(block: str) -> Fields:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _numbers(tree: Fields, key: str, dtype: type = np.float64) -> np.ndarray:
    return np.array(tree[key].split(), dtype)


def _task(head: Fields, settings: Fields) -> tuple[Task, float]:
    """With the factor that turns LightGBM's raw scores into our margins."""
    name, *words = head.get("objective", "custom").split()
    if name not in _OBJECTIVES or "sqrt" in words:
        raise _UnsupportedError(
            f"its objective is {head['objective']}, and Rankline reads {', '.join(_OBJECTIVES)}."
        )
    outputs = int(head["num_tree_per_iteration"])
    objective = "multi:softprob" if outputs > 1 else _OBJECTIVES[name]
    options: dict[str, Any] = {"ndcg_exp_gain": True}
    if outputs > 1:
        options["num_class"] = outputs
    if name == "quantile":
        options["quantile_alpha"] = [float(settings["alpha"])]
    if name == "tweedie":
        options["tweedie_variance_power"] = float(settings["tweedie_variance_power"])
    slope = next((float(word[8:]) for word in words if word.startswith("sigmoid:")), 1.0)
    return Task(objective, np.zeros(outputs, np.float32), options), slope


def _categories(
    head: Fields, settings: Fields, rest: str
) -> tuple[dict[int, tuple[str, ...]], dict[int, dict[int, int]]]:
    """By feature: the text of each of our codes, and our code for each of LightGBM's values."""
    seen = {
        feature: sorted(value for value in map(int, info.split(":")) if value >= 0)
        for feature, info in enumerate(head["feature_infos"].split())
        if info != "none" and not info.startswith("[")
    }
    listed = re.fullmatch(r"[\d,]+", settings.get("categorical_feature", ""))
    features = sorted({*seen, *map(int, listed[0].split(",") if listed else ())})
    named = json.loads(rest.partition("\npandas_categorical:")[2] or "null")
    if named and len(named) != len(features):
        raise _UnsupportedError(
            f"it has {len(features)} categorical features and the names of {len(named)}, and does "
            "not say which. Train it with an unordered pandas category for each, or for none."
        )
    texts, codes = {}, {}
    for place, feature in enumerate(features):
        values = seen.get(feature) or [0]
        if named:
            values = [*range(len(named[place]))]
        elif values[-1] < MAX_CATEGORIES:
            values = [*range(values[-1] + 1)]
        if len(values) > MAX_CATEGORIES:
            raise _UnsupportedError(f"a feature has over {MAX_CATEGORIES:,} categories.")
        texts[feature] = tuple(map(_category_text, named[place] if named else values))
        codes[feature] = {value: code for code, value in enumerate(values)}
    return texts, codes


def _category_text(value: object) -> str:
    """As the readers spell a cell."""
    if isinstance(value, bool):
        return str(value).lower()
    text = re.sub(r"^(-?\d+)\.0$", r"\1", str(value).strip().replace("\xa0", " "))
    return unicodedata.normalize("NFC", text)


def _tree(stored: Fields, scale: float, codes: dict[int, dict[int, int]]) -> Tree:
    if stored.get("is_linear", "0") != "0":
        raise _UnsupportedError("its leaves are linear. Train it with linear_tree=false.")
    kinds = _numbers(stored, "decision_type", int)
    is_set = (kinds & _CATEGORICAL).astype(bool)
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
        "threshold": np.where(is_set, 0, _least_going_right(thresholds)),
        "default_left": is_set | default_left.astype(bool),
        "gain": _numbers(stored, "split_gain"),
        "value": _numbers(stored, "internal_value") * scale,
        "cover": _numbers(stored, "internal_count"),
    }.items():
        nodes[name][is_split] = values[splits]
    nodes["value"][~is_split] = _numbers(stored, "leaf_value")[leaves] * scale
    nodes["cover"][~is_split] = _numbers(stored, "leaf_count")[leaves] if len(kinds) else 1

    words: list[int] = []
    if is_set.any():
        starts, bits = (
            _numbers(stored, "cat_boundaries", int),
            _numbers(stored, "cat_threshold", int),
        )
        for node in np.flatnonzero(is_split)[is_set[splits]]:
            index, code_of = int(thresholds[order[node]]), codes[nodes["feature"][node]]
            octets = bits[starts[index] : starts[index + 1]].astype("<u4").view(np.uint8)
            members = np.flatnonzero(np.unpackbits(octets, bitorder="little")).tolist()
            own = bit_set([code_of[member] for member in members])
            nodes["category_start"][node], nodes["category_words"][node] = len(words), len(own)
            words += own
    return Tree(nodes, np.array(words, np.uint32))


def _least_going_right(thresholds: np.ndarray) -> np.ndarray:
    """LightGBM sends a float64 left if it is at most the threshold; we see it as a float32.

    Only the float32 nearest to a threshold is in doubt. A threshold is just above the middle of
    two training values, so its low bits show whether those were float32. If they were not, that
    float32 stands for a decimal such as 0.3, and goes where the decimal would.
    """
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        middles = np.nextafter(thresholds, -np.inf)
        were_single = middles.view(np.int64) & _PAST_FLOAT32_BITS == 0
        meant = np.where(were_single, nearest, np.array(decimals(nearest)))
        return np.where(meant <= thresholds, np.nextafter(nearest, np.float32(np.inf)), nearest)
