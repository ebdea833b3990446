import numpy as np
import pytest

from stages.core.errors import UserError
from stages.core.types import Targets
from stages.objective import ObjectiveParams, define_task
from tests.core.ranking.samples import Rows, graded


def labelled(*labels, **more):
    return Rows(np.zeros(len(labels)), np.array(labels), **more)


@pytest.mark.parametrize(
    ("options", "labels", "intercept"),
    [
        ({"name": "rank:ndcg"}, (0, 3), 0),
        ({"name": "reg:squarederror"}, (-1, 4), 1.5),
        ({"name": "reg:squarederror", "base_score": 0.0}, (-1, 4), 0),
        ({"name": "binary:logistic", "base_score": 0.2}, (0, 1), np.log(0.25)),
        ({"name": "binary:logistic"}, (0, 0), np.log(1e-6)),
    ],
)
def test_intercepts_are_margins(backend, options, labels, intercept):
    assert labelled(*labels).task(backend, **options).intercept == pytest.approx([intercept])


def test_the_task_records_options_with_defaults_filled_in(cpu):
    options = graded().task(cpu, ndcg_exp_gain=False).options
    assert (options["ndcg_exp_gain"], options["lambdarank_num_pair_per_sample"]) == (False, 32)


@pytest.mark.parametrize(
    ("name", "label", "message"),
    [
        ("rank:ndcg", -1, r"label -1\.0.*at least 0.*data\.label"),
        ("rank:ndcg", 32, r"label 32\.0.*objective\.ndcg_exp_gain=false"),
        ("rank:ndcg", np.nan, "label nan"),
        ("reg:squarederror", np.inf, "label inf"),
        ("binary:logistic", 1.1, r"label 1\.1,.*from 0 to 1"),
    ],
)
def test_a_bad_label_is_named_by_its_first_input_row(backend, name, label, message):
    moved = np.array([2, 3, 1, 0])
    targets = labelled(0, label, label, 1).targets(backend, input_rows=moved, source="a.csv")
    with pytest.raises(UserError, match=rf"Row 2 of a\.csv has {message}"):
        define_task(targets, ObjectiveParams(name), backend)


def test_linear_gain_takes_large_labels(cpu):
    gradient = labelled(0, 1000).gradients(cpu, ndcg_exp_gain=False)[:, 0]
    assert gradient[0] == -gradient[1] > 0


@pytest.mark.parametrize(
    ("weights", "message"), [((1, -2), r"Row 2 .* weight -2\.0"), ((0, 0), "Every row")]
)
def test_bad_weights_are_refused(backend, weights, message):
    with pytest.raises(UserError, match=message):
        labelled(0, 1, weights=np.array(weights)).task(backend)


def test_training_needs_labels(cpu):
    with pytest.raises(UserError, match=r"has none.*data\.label"):
        define_task(Targets(3, None), ObjectiveParams(), cpu)


def test_query_weights_are_not_silently_dropped(cpu):
    rows = labelled(0, 1, starts=np.array([0, 2]), query_weights=np.ones(1, np.float32))
    with pytest.raises(UserError, match=r"data\.query_weight"):
        rows.task(cpu, name="reg:squarederror")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "rank:best"}, "name must be one of"),
        ({"scale_pos_weight": 2.0}, "scale_pos_weight has no effect with rank:ndcg"),
        ({"name": "reg:squarederror", "lambdarank_normalization": False}, "lambdarank_norm"),
        ({"name": "binary:logistic", "base_score": 2.0}, "base_score must be a probability"),
        ({"name": "binary:logistic", "scale_pos_weight": -1.0}, "scale_pos_weight must be"),
        ({"base_score": np.nan}, "base_score must be finite"),
        ({"lambdarank_num_pair_per_sample": 0}, "lambdarank_num_pair_per_sample must be"),
        ({"lambdarank_pair_method": "all"}, "lambdarank_pair_method must be"),
        ({"lambdarank_bias_norm": 2.0}, "lambdarank_bias_norm has no effect"),
        ({"lambdarank_unbiased": True, "lambdarank_bias_norm": -1.0}, "lambdarank_bias_norm must"),
        ({"name": "multi:softprob"}, "num_class; set it"),
        ({"name": "multi:softprob", "num_class": 1}, "num_class must be"),
        ({"name": "reg:quantileerror"}, "quantile_alpha; set it"),
        ({"name": "reg:quantileerror", "quantile_alpha": (0.5, 2)}, "quantile_alpha must be"),
        ({"arguments": {"delta": 1}}, "arguments has no effect"),
    ],
)
def test_bad_settings_name_their_key(options, message):
    with pytest.raises(UserError, match=rf"objective\.{message}"):
        ObjectiveParams(**options)
