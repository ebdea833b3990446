"""Turns the document that XGBoost's `save_model` writes into a model."""

import heapq
import json
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import NODE, Model, Schema, Task, Tree
from stages.ingest.params import MAX_CATEGORIES, MAX_FEATURES
from stages.model.foreign import GivenCategories, UnsupportedError, reading_file
from stages.model.forest import check_model, join_trees
from stages.model.plain import from_plain
from stages.model.trees import bit_set
from stages.model.xgboost.categories import read_categories
from stages.model.xgboost.fields import unknown_fields
from stages.model.xgboost.writer import (
    ATTRIBUTE,
    ATTRIBUTE_VERSION,
    LOGIT_SLACK,
    NUMBER_OPTIONS,
    logit,
    xgboost_name,
)
from stages.objective import OBJECTIVES
from stages.objective.params import SAME_LOSS

# These give the same margins, and gradients, as the objectives they are read as.
_ALIASES = {"reg:linear": "reg:squarederror", **SAME_LOSS}


def is_xgboost(document: object) -> bool:
    return isinstance(document, dict) and "learner" in document


def from_xgboost(
    document: dict[str, Any],
    source: str = "The XGBoost model",
    categories: GivenCategories | None = None,
) -> Model:
    """A model that scores as XGBoost does. `document` is the parsed file, which messages call
    `source`, and `categories` are the names that it lacks."""
    if not is_xgboost(document):
        raise UserError(
            f"{source} is not a saved model. Write it with XGBoost's or LightGBM's save_model: "
            "what dump_model writes cannot be loaded again."
        )
    with reading_file(source, "XGBoost"):
        model = _model(document, categories)
        if field := next(unknown_fields(document), None):
            raise UnsupportedError(
                f"it has the field {field}, which may change its scores and is unknown to this "
                "release. Upgrade Rankline, or save the model with XGBoost 3.4 or earlier."
            )
        if _sorts_quantiles(document, model):
            raise UnsupportedError(
                "from version 3.4, XGBoost sorts each row's quantiles, and Rankline does not. "
                "Train a model for each quantile."
            )
        check_model(model)
    return model


def _sorts_quantiles(document: dict[str, Any], model: Model) -> bool:
    is_several = model.task.objective == "reg:quantileerror" and model.task.outputs > 1
    is_ours = ATTRIBUTE in document["learner"].get("attributes", {})
    return is_several and not is_ours and document.get("version", []) >= [3, 4]


def _model(document: dict[str, Any], categories: GivenCategories | None) -> Model:
    learner = document["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise UnsupportedError(f"its booster is {booster['name']}, which has no trees.")
    stored = booster.get("gbtree", booster)["model"]
    attributes = learner.get("attributes", {})
    kept = json.loads(attributes.get(ATTRIBUTE, "{}"))
    if kept.get("version", ATTRIBUTE_VERSION) != ATTRIBUTE_VERSION:
        raise UnsupportedError("a later release exported it. Upgrade Rankline.")
    exported = from_plain(kept["task"], Task, "task") if kept else None
    task = _task(learner, exported)

    # XGBoost 3.4 moved DART's weights from the booster into its model.
    weights = booster.get("weight_drop") or stored.get("weight_drop") or [1] * len(stored["trees"])
    by_output: dict[int, list[Tree]] = {output: [] for output in range(task.outputs)}
    for tree, weight, output in zip(stored["trees"], weights, stored["tree_info"], strict=True):
        by_output[output].append(_tree(tree, weight))
    trees = [tree for grown in zip(*by_output.values(), strict=True) for tree in grown]
    if exported is not None and "first_values" in kept:
        task = _take_out_intercept(task, trees, exported, kept["first_values"])

    names = _feature_names(learner)
    if kept:
        schema = from_plain(kept["schema"], Schema, "schema")
        if len(schema.names) != len(names):
            raise ValueError(f"it has {len(names)} features and names {len(schema.names)}")
    else:
        encodings = stored.get("cats", {}).get("enc", [])
        texts = read_categories(document, encodings, names, trees, categories)
        schema = Schema(names, texts, absent="missing")
    # XGBoost's estimators stop at the best iteration, and a bare Booster uses every tree.
    best_round = None
    if "best_iteration" in attributes and "scikit_learn" in attributes:
        side_by_side = int(stored["gbtree_model_param"].get("num_parallel_tree", 1))
        best_round = (int(attributes["best_iteration"]) + 1) * side_by_side - 1
    return Model(join_trees(trees), task, schema, best_round)


def _task(learner: dict[str, Any], exported: Task | None) -> Task:
    """`exported` is the task that our own export recorded. It holds unless the file has changed."""
    sizes, objective = learner["learner_model_param"], learner["objective"]
    name = _ALIASES.get(objective["name"], objective["name"])
    if name not in OBJECTIVES:
        raise UnsupportedError(
            f"its objective is {name}, and Rankline has {', '.join(OBJECTIVES)}."
        )
    targets = int(sizes.get("num_target", 1))
    if targets > 1 and name != "reg:quantileerror":
        raise UnsupportedError(f"it predicts {targets} labels. Train a model for each.")
    outputs = max(int(sizes["num_class"]), targets)
    if outputs > MAX_CATEGORIES:
        raise UnsupportedError(f"it has {outputs:,} outputs; the limit is {MAX_CATEGORIES:,}.")
    base_score = np.full(outputs, json.loads(sizes["base_score"]), np.float32)
    intercept = logit(base_score) if name == "binary:logistic" else base_score
    if OBJECTIVES[name].link == "log":
        if not base_score[0] > 0:
            raise ValueError(f"its base_score is {base_score[0]}, and {name} needs one above 0")
        intercept = np.log(base_score.astype(np.float64)).astype(np.float32)
    if (
        exported is not None
        and (xgboost_name(exported.objective), exported.outputs) == (objective["name"], outputs)
        and np.abs(exported.intercept - intercept).max() <= LOGIT_SLACK
    ):
        return exported
    settings = {
        key: value
        for group in objective.values()
        if isinstance(group, dict)
        for key, value in group.items()
    }
    options: dict[str, Any] = {"ndcg_exp_gain": settings.get("ndcg_exp_gain", "1") in ("1", "true")}
    if name == "multi:softprob":
        options["num_class"] = outputs
    if name == "reg:quantileerror":
        alphas = settings["quantile_alpha"].strip("[]()").split(",")
        options["quantile_alpha"] = [float(alpha) for alpha in alphas if alpha.strip()]
    if name in NUMBER_OPTIONS:
        _, key = NUMBER_OPTIONS[name]
        options[key] = float(str(np.float32(settings.get(key, OBJECTIVES[name].defaults[key]))))
    return Task(name, intercept, options)


def _take_out_intercept(
    task: Task, trees: list[Tree], exported: Task, values: list[list[float]]
) -> Task:
    """Undoes the export's adding of the intercept to the first round, unless that has changed."""
    remainders = exported.intercept - task.intercept
    leaves = (np.array(own, np.float32) for own in values)
    firsts = list(zip(trees, leaves, remainders, strict=False))
    if len(firsts) < task.outputs or not all(
        np.array_equal(tree.nodes["value"], before + remainder)
        for tree, before, remainder in firsts
    ):
        return task
    for tree, before, _ in firsts:
        tree.nodes["value"] = before
    return exported


def _tree(stored: dict[str, Any], weight: float) -> Tree:
    """`weight` scales the leaves, for DART."""
    if int(stored["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise UnsupportedError(
            "its leaves are vectors. Train it with multi_strategy=one_output_per_tree."
        )
    order, left = _renumber(stored["left_children"], stored["right_children"])

    def column(name: str, dtype: type = np.float32) -> np.ndarray:
        return np.array(stored[name], dtype)[order]

    is_split, conditions = left >= 0, column("split_conditions")
    nodes = np.zeros(len(order), NODE)
    nodes["left"] = left
    nodes["feature"] = np.where(is_split, column("split_indices", np.int32), -1)
    nodes["threshold"] = np.where(is_split, conditions, 0)
    nodes["value"] = np.where(is_split, column("base_weights"), conditions * np.float32(weight))
    nodes["gain"], nodes["cover"] = column("loss_changes"), column("sum_hessian")
    nodes["default_left"] = is_split & column("default_left", bool)

    words: list[int] = []
    if "split_type" in stored:
        set_of = {node: index for index, node in enumerate(stored["categories_nodes"])}
        for node in np.flatnonzero(is_split & column("split_type", bool)):
            index = set_of[order[node]]
            first, size = stored["categories_segments"][index], stored["categories_sizes"][index]
            bits = _category_set(stored["categories"][first : first + size])
            nodes["category_start"][node], nodes["category_words"][node] = len(words), len(bits)
            nodes["threshold"][node] = 0
            words += bits
    return Tree(nodes, np.array(words, np.uint32))


def _renumber(left: list[int], right: list[int]) -> tuple[list[int], np.ndarray]:
    """The nodes that the root reaches, siblings adjacent, and each one's new left child.

    Pruning leaves gaps in XGBoost's numbers. A tree without gaps keeps its own.
    """
    order, new_left, seen = [0], [-1], {0}
    waiting = [(left[0], 0)]
    while waiting:
        child, place = heapq.heappop(waiting)
        if child == -1:
            continue
        new_left[place] = len(order)
        for node in child, right[order[place]]:
            if node in seen or node < 0:
                raise ValueError("a tree's nodes do not form a tree")
            seen.add(node)
            heapq.heappush(waiting, (left[node], len(order)))
            order.append(node)
            new_left.append(-1)
    return order, np.array(new_left)


def _category_set(codes: list[int]) -> list[int]:
    if not all(0 <= code < MAX_CATEGORIES for code in codes):
        raise UnsupportedError(f"it has a category code outside 0 to {MAX_CATEGORIES:,}.")
    return bit_set(codes)


def _feature_names(learner: dict[str, Any]) -> tuple[str, ...]:
    width = int(learner["learner_model_param"]["num_feature"])
    if width > MAX_FEATURES:
        raise UnsupportedError(f"it has {width:,} features; the limit is {MAX_FEATURES:,}.")
    names = tuple(map(str, learner.get("feature_names") or (f"f{f}" for f in range(width))))
    if len(names) != width:
        raise ValueError(f"it has {width} features and names {len(names)}")
    return names
