"""Plots of a model with matplotlib. Each draws on `ax`, or on new axes, and returns them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rankline.estimators.inputs import model_of
from stages.core.errors import UserError
from stages.core.names import suggestion
from stages.core.types import Model, Tree
from stages.ingest.messages import listed
from stages.model.explain import feature_importance
from stages.model.loaded.trees import right_going_names
from stages.model.relative import split_names
from stages.model.trees import split_forest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A name with two dollar signs is not a formula.
_PLAIN: dict[str, Any] = {"parse_math": False}
_NAMED_CATEGORIES = 4


def plot_metric(model: Any, *, metric: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draws learning curves, with a line for each set.

    Args:
        model: An estimator that was fitted with an `eval_set`, a run, or what `evals_result` gave.
        metric: The metric's name. By default, the one that early stopping watches.
        ax: Matplotlib's axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Raises:
        UserError: If there are no curves, or none of that metric.
    """
    log = model.evals_result() if hasattr(model, "evals_result") else model
    log = getattr(log, "history", log)
    if not isinstance(log, Mapping) or not log:
        raise UserError("There are no learning curves. Give an estimator fitted with an eval_set.")
    known = [*[*log.values()][-1]]
    metric = metric or known[0 if hasattr(model, "history") else -1]
    if metric not in known:
        raise UserError(f"The metric {metric} was not measured. {suggestion(metric, known)}")
    ax = ax or _new_axes(6, 4)
    for name, metrics in log.items():
        ax.plot(metrics.get(metric, ()), label=name)
    ax.set(xlabel="round", ylabel=metric)
    ax.legend()
    return ax


def plot_importance(
    model: Any,
    *,
    importance_type: str = "weight",
    max_num_features: int | None = None,
    show_values: bool = True,
    title: str | None = "Feature importance",
    xlabel: str | None = None,
    ylabel: str | None = None,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    grid: bool = False,
    values_format: str = "{v:.4g}",
    ax: "Axes | None" = None,
    **bar_style: Any,
) -> "Axes":
    """Draws a bar for each feature in use, with the longest on top.

    Args:
        model: An estimator, a loaded model, a run or a model's path.
        importance_type: `weight` (splits), `gain`, `cover`, `total_gain` or `total_cover`.
        max_num_features: The most bars. By default, all.
        show_values, values_format: Whether each bar has its value beside it, and the format of `v`.
        title, xlabel, ylabel, xlim, ylim, grid: As matplotlib takes them.
        ax: Matplotlib's axes to draw on. By default, those of a new figure.
        **bar_style: Passed to `barh`.

    Returns:
        The axes.

    Raises:
        UserError: If the type is unknown, or the model has no split.
    """
    importance = feature_importance(model_of(model, "model"))
    values = importance.of(importance_type)
    used = np.flatnonzero(importance.splits)
    shown = used[np.argsort(-values[used], kind="stable")][:max_num_features][::-1]
    if not len(shown):
        raise UserError("There is no feature to show: the model has no split.")
    ax = ax or _new_axes(6, 1.2 + 0.25 * len(shown))
    bars = ax.barh(range(len(shown)), values[shown], **bar_style)
    ax.set_yticks(range(len(shown)), [importance.names[feature] for feature in shown], **_PLAIN)
    if show_values:
        ax.bar_label(bars, [values_format.format(v=v) for v in values[shown]], padding=2)
    ax.margins(x=0.12)
    ax.set(title=title or "", xlabel=importance_type if xlabel is None else xlabel)
    ax.set(ylabel=ylabel, xlim=xlim, ylim=ylim)
    ax.grid(grid)
    return ax


def plot_tree(
    model: Any, *, tree_idx: int = 0, max_depth: int | None = 4, ax: "Axes | None" = None
) -> "Axes":
    """Draws one tree, with its root on the left. It needs no Graphviz.

    Args:
        model: An estimator, a loaded model, a run or a model's path.
        tree_idx: The tree's number, from 0.
        max_depth: Deeper branches are folded. None shows them all.
        ax: Matplotlib's axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Raises:
        UserError: If there is no such tree.
    """
    model = model_of(model, "model")
    if not 0 <= tree_idx < len(model.forest):
        raise UserError(f"tree_idx must be from 0 to {len(model.forest) - 1}, not {tree_idx}.")
    tree = split_forest(model.forest)[tree_idx]
    depths, heights = _places(tree, max_depth)
    ax = ax or _new_axes(2.6 * (max(depths.values()) + 1), 1 + 0.45 * max(heights.values()))
    for node, depth in depths.items():
        left, has_set, default_left = tree.nodes[["left", "category_words", "default_left"]][node]
        is_open = left in depths
        for child in (left, left + 1) if is_open else ():
            answer = "yes" if (child == left) != (has_set > 0) else "no"
            answer += ", missing" if (child == left) == bool(default_left) else ""
            across = [heights[node], heights[child], heights[child]]
            ax.plot([depth, depth, depth + 1], across, color="0.6", linewidth=1)
            ax.text(depth + 0.04, heights[child], answer, fontsize=7, color="0.3", va="bottom")
        box = {"boxstyle": "round", "facecolor": "#dbe9f6" if left >= 0 else "#f3f3e8"}
        text = _label(model, tree, node) + (" …" if left >= 0 and not is_open else "")
        ax.text(depth, heights[node], text, ha="center", va="center", size=8, bbox=box, **_PLAIN)
    ax.set(xlim=(-0.5, max(depths.values()) + 0.5), ylim=(max(heights.values()) + 0.7, -0.7))
    ax.set_axis_off()
    return ax


def _places(tree: Tree, max_depth: int | None) -> tuple[dict[int, int], dict[int, float]]:
    """Each drawn node's depth and height. Ends take a line each, and a split lies midway."""
    lefts = tree.nodes["left"].tolist()
    depths: dict[int, int] = {}
    heights: dict[int, float] = {}
    waiting = [(0, 0)]
    while waiting:
        node, depth = waiting.pop()
        depths[node] = depth
        if lefts[node] < 0 or depth == max_depth:
            heights[node] = len(heights)
        else:
            waiting += [(lefts[node] + 1, depth + 1), (lefts[node], depth + 1)]
    for node in sorted(depths.keys() - heights.keys(), reverse=True):
        heights[node] = (heights[lefts[node]] + heights[lefts[node] + 1]) / 2
    return depths, heights


def _label(model: Model, tree: Tree, node: int) -> str:
    own = tree.nodes[node]
    if own["feature"] < 0:
        return f"leaf {own['value']:.4g}"
    name = split_names(model)[own["feature"]]
    if own["category_words"]:
        return f"{name} in {listed(right_going_names(model, tree, node), _NAMED_CATEGORIES)}"
    return f"{name} < {own['threshold']:.6g}"


def _new_axes(width: float, height: float) -> "Axes":
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]
