"""A model as the JSON document that XGBoost's `load_model` reads."""

import json
import re
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model, Schema, Task, Tree
from stages.model.aligning import is_unnamed
from stages.model.forest import scoring_forest
from stages.model.plain import to_plain
from stages.model.trees import (
    constant_tree,
    decimals,
    is_categorical,
    right_going_codes,
    split_forest,
)
from stages.objective import OBJECTIVES, link_of, ranks_queries

ATTRIBUTE = "rankline"
"""The XGBoost attribute that keeps what its format has no place for."""
ATTRIBUTE_VERSION = 1
LOGIT_SLACK = 2e-6
_LEAST_PROBABILITY = 1e-6
_NO_PARENT = 2**31 - 1
# For a user's objective, one of XGBoost's with the same link.
_STAND_INS = {
    "identity": "reg:squarederror",
    "logistic": "binary:logistic",
    "log": "count:poisson",
    "softmax": "multi:softprob",
}
# XGBoost lacks these, or would not give our predictions under their own names.
_WRITTEN_AS = {
    **dict.fromkeys(("rank:yetirank", "rank:query_rmse", "rank:xendcg"), "rank:ndcg"),
    "multi:softmax": "multi:softprob",
}
NUMBER_OPTIONS = {
    "reg:pseudohubererror": ("pseudo_huber_param", "huber_slope"),
    "count:poisson": ("poisson_regression_param", "max_delta_step"),
    "reg:tweedie": ("tweedie_regression_param", "tweedie_variance_power"),
}
"""By objective, the group in which XGBoost keeps its option, and the option."""


def xgboost_name(objective: str) -> str:
    """The name under which XGBoost's files hold a built-in objective."""
    return _WRITTEN_AS.get(objective, objective)


def require_row_by_row(model: Model, target: str) -> None:
    """Refuses a model with relative features, which `target` would score without its list."""
    if model.relative:
        raise UserError(
            f"{target} scores each row alone, and this model sets a row against the others of its "
            "query. Use export.format=onnx. Or train with +experiment=ltr_best, which scores row "
            "by row, or with relative.enabled=false."
        )


def to_xgboost(model: Model) -> dict[str, Any]:
    """The document of the trees through the best round, for `json.dumps`."""
    require_row_by_row(model, "XGBoost")
    task, schema, forest = model.task, model.schema, scoring_forest(model)
    if task.objective not in OBJECTIVES:
        task = Task(_STAND_INS[link_of(task)], task.intercept)
    width, outputs = len(schema.names), task.outputs
    trees = split_forest(forest)
    categorical = {*schema.categories, *forest.nodes["feature"][is_categorical(forest.nodes)]}
    is_multiclass = link_of(task) == "softmax"
    kept = {"version": ATTRIBUTE_VERSION, "task": to_plain(task), "schema": to_plain(schema)}
    base_score, remainders = _base_score(task)
    if remainders.any():
        trees = trees or [constant_tree(0)] * outputs
        kept["first_values"] = [decimals(tree.nodes["value"]) for tree in trees[:outputs]]
        trees[:outputs] = map(_raised, trees[:outputs], remainders)
    booster = {
        "gbtree_model_param": {"num_trees": str(len(trees)), "num_parallel_tree": "1"},
        "tree_info": [index % outputs for index in range(len(trees))],
        "iteration_indptr": list(range(0, len(trees) + 1, outputs)),
        "trees": [_tree(tree, index, width) for index, tree in enumerate(trees)],
    }
    if names_categories(schema):
        booster["cats"] = _category_names(schema)
    learner = {
        "attributes": {ATTRIBUTE: json.dumps(kept)},
        "feature_names": list(schema.names) if names_features(schema) else [],
        "feature_types": ["c" if f in categorical else "float" for f in range(width)]
        if categorical
        else [],
        "learner_model_param": {
            "base_score": str(base_score),
            "num_feature": str(width),
            "num_class": str(outputs if is_multiclass else 0),
            "num_target": str(1 if is_multiclass else outputs),
        },
        "objective": _objective(task),
        "gradient_booster": {"name": "gbtree", "model": booster},
    }
    return {"version": [3, 2, 0], "learner": learner}


def names_features(schema: Schema) -> bool:
    """Whether XGBoost is told the features' names.

    It demands them of all later data, so names made up from positions are left out.
    """
    return not is_unnamed(schema) and not any(re.search(r"[\[\]<]", n) for n in schema.names)


def names_categories(schema: Schema) -> bool:
    """Whether XGBoost is told the categories' texts. It cuts short any that are not ASCII."""
    texts = [text for texts in schema.categories.values() for text in texts]
    return bool(texts) and all(text.isascii() for text in texts)


def logit(probability: np.ndarray) -> np.ndarray:
    """XGBoost's starting margin, with its float32 rounding."""
    clipped = np.clip(probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY).astype(np.float32)
    odds_against = np.float32(1) / clipped - np.float32(1)
    return (-np.log(odds_against.astype(np.float64))).astype(np.float32)


def _base_score(task: Task) -> tuple[np.float32, np.ndarray]:
    """One number for all outputs, and the rest of each intercept, for the first round to add.

    XGBoost before 3.1 misreads a list, and a float32 probability near 1 is too coarse.
    """
    if task.outputs > 1:
        return np.float32(0), task.intercept
    if link_of(task) == "log":
        return np.float32(np.exp(np.float64(task.intercept[0]))), np.zeros(1, np.float32)
    if link_of(task) != "logistic":
        return task.intercept[0], np.zeros(1, np.float32)
    probability = 1 / (1 + np.exp(-task.intercept.astype(np.float64)))
    probability = np.clip(probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    remainders = task.intercept - logit(probability)
    return np.float32(probability[0]), remainders * (abs(remainders) > LOGIT_SLACK)


def _raised(tree: Tree, amount: np.float32) -> Tree:
    """The tree with `amount` added to every leaf."""
    nodes = tree.nodes.copy()
    nodes["value"] += amount
    return Tree(nodes, tree.categories)


def _objective(task: Task) -> dict[str, Any]:
    """The document's `objective`, with the group of parameters that XGBoost's loader wants."""
    objective: dict[str, Any] = {"name": xgboost_name(task.objective)}
    if link_of(task) == "softmax":
        objective["softmax_multiclass_param"] = {"num_class": str(task.outputs)}
    elif task.objective == "reg:quantileerror":
        alphas = np.atleast_1d(task.options["quantile_alpha"]).tolist()
        objective["quantile_loss_param"] = {"quantile_alpha": json.dumps(alphas)}
    elif task.objective in NUMBER_OPTIONS:
        group, key = NUMBER_OPTIONS[task.objective]
        objective[group] = {key: str({**OBJECTIVES[task.objective].defaults, **task.options}[key])}
    elif ranks_queries(task):
        objective["lambdarank_param"] = {
            key: str(int(value) if isinstance(value, bool) else value)
            for key, value in task.options.items()
            # With debiasing on, XGBoost's loader wants its own position estimates.
            if key.startswith(("lambdarank_", "ndcg_")) and key != "lambdarank_unbiased"
        }
        # What XGBoost 1 reads in their place.
        objective["lambda_rank_param"] = {"fix_list_weight": "0", "num_pairsample": "1"}
    else:
        weight = task.options.get("scale_pos_weight", 1)
        objective["reg_loss_param"] = {"scale_pos_weight": str(weight)}
    return objective


def _tree(tree: Tree, index: int, width: int) -> dict[str, Any]:
    nodes = tree.nodes
    is_split, left = nodes["feature"] >= 0, nodes["left"]
    splits = np.flatnonzero(is_split)
    parents = np.full(len(nodes), _NO_PARENT)
    parents[left[splits]] = parents[left[splits] + 1] = splits
    has_set = is_categorical(nodes)
    sets = [right_going_codes(tree, node) for node in np.flatnonzero(has_set)]
    sizes = [len(codes) for codes in sets]
    conditions = np.where(is_split, np.where(has_set, 0, nodes["threshold"]), nodes["value"])
    return {
        "id": index,
        "tree_param": {
            "num_nodes": str(len(nodes)),
            "num_feature": str(width),
            "num_deleted": "0",
            "size_leaf_vector": "1",
        },
        "left_children": left.tolist(),
        "right_children": np.where(is_split, left + 1, -1).tolist(),
        "parents": parents.tolist(),
        "split_indices": np.maximum(nodes["feature"], 0).tolist(),
        "split_conditions": decimals(conditions),
        "default_left": (is_split & (nodes["default_left"] != 0)).astype(int).tolist(),
        # The search engines' parsers of this format take their leaves from here.
        "base_weights": decimals(nodes["value"]),
        "loss_changes": decimals(np.where(is_split, nodes["gain"], 0)),
        "sum_hessian": decimals(nodes["cover"]),
        "split_type": has_set.astype(int).tolist(),
        "categories_nodes": np.flatnonzero(has_set).tolist(),
        "categories": [code for codes in sets for code in codes],
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
    }


def _category_names(schema: Schema) -> dict[str, Any]:
    """Lets XGBoost recode a data frame's categories by their text."""
    columns = [schema.categories.get(feature, ()) for feature in range(len(schema.names))]
    return {
        "enc": [
            {
                "offsets": np.cumsum([0, *map(len, texts)]).tolist() if texts else [],
                "values": list("".join(texts).encode()),
            }
            for texts in columns
        ],
        "feature_segments": np.cumsum([0, *map(len, columns)]).tolist(),
        "sorted_idx": [
            code for texts in columns for code in sorted(range(len(texts)), key=texts.__getitem__)
        ],
    }
