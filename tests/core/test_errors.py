import pytest

from stages.core.errors import spelled

NAMES = {"data.label": "y", "data.ignore": None, "metrics": "eval_metric", "tree.cat_l2": "cat_l2"}


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Set data.label, or tree.cat_l2=null.", "Set y, or cat_l2=None."),
        ("It is text. Leave it out (add it to data.ignore).", "It is text. Leave it out."),
        ("It is text. Correct it. Or use data.ignore.", "It is text. Correct it."),
        ("data.ignore names no column.", "data.ignore names no column."),
        ("It is flat (see data.label).", "It is flat (see y)."),
        ("metrics: no metrics, so metrics=[].", "eval_metric: no metrics, so eval_metric=[]."),
        ("It must be a number or null, not 'x'.", "It must be a number or None, not 'x'."),
        ("logs/data.label and data.csv are empty.", "logs/data.label and data.csv are empty."),
        ("", ""),
    ],
)
def test_a_front_end_spells_the_keys_that_it_has_and_drops_advice_for_the_rest(message, in_python):
    assert spelled(message, NAMES) == in_python


@pytest.mark.parametrize("name", ["data.label", "a (data.ignore)", "x. data.ignore=true", "it's"])
def test_quoted_text_is_left_alone(name):
    message = f"It is wrong. Correct {name!r} (or {name!r})."
    assert spelled(message, NAMES) == message
