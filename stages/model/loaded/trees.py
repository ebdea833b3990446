"""Other views of a model's trees: some of its rounds, its leaves' numbers, and a table."""

import operator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Model, Tree
from stages.model.forest import scoring_forest, slice_forest, tree_of_each_node
from stages.model.relative import split_names
from stages.model.trees import is_categorical, is_numeric, right_going_codes, split_forest

if TYPE_CHECKING:
    import pandas


def in_rounds(model: Model, iteration_range: Any) -> Model:
    """The model with only these rounds. As in XGBoost, the intercept always counts."""
    if iteration_range is None:
        return model
    trees = trees_in_rounds(model, iteration_range)
    forest = slice_forest(model.forest, trees.start, trees.stop)
    return replace(model, forest=forest, best_round=None)


def trees_in_rounds(model: Model, iteration_range: Any) -> range:
    """The numbers of these rounds' trees. As in XGBoost, an end of 0 means the usual end."""
    outputs, rounds = model.task.outputs, model.rounds
    try:
        first, end = map(operator.index, iteration_range)
    except (TypeError, ValueError):
        first = end = -1
    end = end or len(scoring_forest(model)) // outputs
    if not 0 <= first < end <= rounds:
        raise UserError(
            f"iteration_range must be (first, end) with 0 <= first < end <= {rounds}, the model's "
            f"rounds, not {iteration_range!r}."
        )
    return range(first * outputs, end * outputs)


def leaf_numbering(model: Model) -> Model:
    """A model with an output for each tree in use, whose margin is the number of a row's leaf."""
    forest = scoring_forest(model)
    nodes = forest.nodes.copy()
    nodes["value"] = np.arange(len(nodes)) - forest.node_starts[tree_of_each_node(forest)]
    task = replace(model.task, intercept=np.zeros(len(forest), np.float32))
    return replace(model, forest=replace(forest, nodes=nodes), task=task, best_round=None)


def right_going_names(model: Model, tree: Tree, node: int) -> list[str]:
    texts = model.schema.categories.get(int(tree.nodes["feature"][node]), ())
    codes = right_going_codes(tree, node)
    return [texts[code] for code in codes if code < len(texts)] if texts else [*map(str, codes)]


def node_table(model: Model) -> "pandas.DataFrame":
    """`Yes` is where a number below `Split` goes, or one of `Category`. A leaf's `Gain` is its
    value.
    """
    import pandas

    forest, trees = model.forest, split_forest(model.forest)
    nodes, tree = forest.nodes, tree_of_each_node(forest)
    number = np.arange(len(nodes)) - forest.node_starts[tree]
    is_split, has_set, left = nodes["feature"] >= 0, is_categorical(nodes), nodes["left"]

    def ids(numbers: np.ndarray) -> list[str | None]:
        return [f"{t}-{n}" if n >= 0 else None for t, n in zip(tree, numbers, strict=True)]

    children = {"Yes": has_set, "No": ~has_set, "Missing": nodes["default_left"] == 0}
    return pandas.DataFrame(
        {
            "Tree": tree,
            "Node": number,
            "ID": ids(number),
            "Feature": np.array([*split_names(model), "Leaf"], object)[nodes["feature"]],
            "Split": np.where(is_numeric(nodes), nodes["threshold"], np.nan).astype(float),
            **{name: ids(np.where(is_split, left + right, -1)) for name, right in children.items()},
            "Gain": np.where(is_split, nodes["gain"], nodes["value"]).astype(float),
            "Cover": nodes["cover"].astype(float),
            "Category": [
                right_going_names(model, trees[t], n) if listed else None
                for t, n, listed in zip(tree, number, has_set, strict=True)
            ],
        }
    )
