"""docs/reference.md is current, and the docstrings that it is made from are full."""

import inspect

import pytest

from rankline import LoadedModel
from rankline.estimators.base import Estimator
from tests.docs.reference import PAGE, arguments, entries, members, page, public_names, sections

DOCUMENTED = public_names() | {
    f"{name}.{key}": member
    for name, thing in public_names().items()
    for key, member in members(thing).items()
}


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run python -m tests.docs.reference"


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstring_names_each_argument_and_no_other(name):
    thing = DOCUMENTED[name]
    assert thing.__doc__
    if thing is LoadedModel or BaseException in getattr(thing, "__mro__", ()):
        return  # Users are given these, and make none.
    parts = [*sections(thing)]
    if thing is not Estimator and Estimator in getattr(thing, "__mro__", ()):
        parts += sections(Estimator)
    kind = "Attributes" if name == "Run" else "Args"
    described = {
        each.lstrip("*")
        for heading, body in parts
        if heading == kind
        for names, _ in entries(body)
        for each in names
    }
    taken = {each.name for each in arguments(thing)}
    assert described == (taken - {"objective"} if thing is Estimator else taken)
    if inspect.isfunction(thing) and inspect.signature(thing).return_annotation is not None:
        assert "Returns" in dict(parts)
