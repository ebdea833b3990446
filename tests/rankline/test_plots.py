import matplotlib
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from matplotlib import pyplot

import rankline
from tests.estimators.peers import GRADES, SETS, SIGNAL, X, assert_close, both

FRAME = pd.DataFrame({r"$\oops$": X[:, 0], "kind": np.array(["u", "v", "w"])[GRADES]})


@pytest.fixture(autouse=True)
def _without_a_screen():
    matplotlib.use("Agg")
    yield
    pyplot.close("all")


def test_learning_curves():
    fitted = both(eval_metric=["mae", "rmse"])[0].fit(*SETS[0], eval_set=SETS)
    curves = {line.get_label(): [*line.get_ydata()] for line in rankline.plot_metric(fitted).lines}
    assert curves == {name: log["rmse"] for name, log in fitted.evals_result().items()}
    with pytest.raises(rankline.UserError, match="eval_set"):
        rankline.plot_metric(fitted.fit(*SETS[0]))


def test_importance_has_xgboosts_bars():
    ours, theirs = (each.fit(X, SIGNAL) for each in both())
    options = {"importance_type": "gain", "max_num_features": 2}
    axes = rankline.plot_importance(ours, **options), xgboost.plot_importance(theirs, **options)
    assert_close(*([bar.get_width() for bar in ax.patches] for ax in axes))
    first, second = ([label.get_text() for label in ax.get_yticklabels()] for ax in axes)
    assert first == second


def test_a_tree_shows_each_node_and_names_stay_text():
    fitted = both(max_depth=3)[0].fit(FRAME, SIGNAL)
    nodes, ax = fitted.trees_to_dataframe().query("Tree == 0"), rankline.plot_tree(fitted)
    boxes = [text.get_text() for text in ax.texts if text.get_bbox_patch()]
    assert len(boxes) == len(nodes)
    assert boxes[0] == f"kind in {', '.join(map(repr, nodes['Category'][0]))}"
    assert any(box.startswith(r"$\oops$ < ") for box in boxes)
    answers = {text.get_position()[1]: text.get_text() for text in ax.texts[:2]}
    assert answers[max(answers)].startswith("yes")
    for each in ax, rankline.plot_importance(fitted), rankline.plot_tree(fitted, max_depth=1):
        each.figure.canvas.draw()


@pytest.mark.parametrize(("kind", "labels"), [("Regressor", SIGNAL), ("Classifier", GRADES)])
def test_the_explanation_is_the_one_that_shap_gives_for_xgboost(kind, labels):
    ours, theirs = (each.fit(X, labels) for each in both(kind))
    found, expected = ours.shap_explanation(X[:50]), shap.TreeExplainer(theirs)(X[:50])
    assert_close(found.values, expected.values)
    assert_close(found.base_values, expected.base_values)


def test_shap_draws_an_explanation():
    frame = FRAME.set_axis(["size", "kind"], axis=1)
    explanation = both()[0].fit(frame, SIGNAL).shap_explanation(frame[:50])
    assert explanation.display_data[:, 1].tolist() == frame["kind"][:50].tolist()
    labels = shap.plots.beeswarm(explanation, show=False).get_yticklabels()
    assert {label.get_text() for label in labels} == {"size", "kind"}


def test_importance_takes_xgboosts_arguments_for_the_axes():
    fitted = both()[0].fit(X, SIGNAL)
    ax = rankline.plot_importance(
        fitted, xlabel="x", ylabel="y", xlim=(0, 500), grid=True, values_format="{v:.0f} splits"
    )
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xlim()) == ("x", "y", (0, 500))
    assert ax.texts[-1].get_text() == f"{max(fitted.get_booster().get_score().values()):.0f} splits"
