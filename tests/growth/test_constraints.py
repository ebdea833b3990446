"""XGBoost counts a LibSVM file's first feature as 1 where its indices start at 1."""

import pytest

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.growth import TreeParams
from stages.growth.constraints import by_place


def placed(monotone=None, groups=(), base=None, index_base=1):
    params = TreeParams(
        monotone_constraints=monotone, interaction_constraints=groups, constraint_base=base
    )
    found = by_place(params, Schema(("f1", "f2", "f3"), index_base=index_base))
    return found.directions, found.interaction_constraints


@pytest.mark.parametrize(
    "given", [{"monotone": (0, 1)}, {"monotone": (0, -1, 1)}, {"groups": ((1, 2),)}], ids=str
)
def test_places_that_could_count_from_0_or_from_1_are_refused(given):
    with pytest.raises(UserError, match=r"place 1 is 'f1' as XGBoost counts, and 'f2' counting"):
        placed(**given)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"monotone": (0, 1), "base": 1}, ((1,), ())),
        ({"monotone": (0, 1), "base": 0}, ((0, 1), ())),
        ({"monotone": (0, 1), "index_base": 0}, ((0, 1), ())),
        ({"monotone": (0, 1), "index_base": None}, ((0, 1), ())),
        ({"monotone": (0, 1, 0, 0), "groups": ((1, 2),)}, ((1, 0, 0), ((0, 1),))),
        ({"groups": ((1,), (2, 3))}, ((), ((0,), (1, 2)))),
        ({"monotone": (-1, 1)}, ((-1, 1), ())),
        ({"monotone": {"f2": 1}, "groups": (("f1", 2),), "base": 1}, ((0, 1, 0), ((0, 1),))),
    ],
    ids=str,
)
def test_places_that_can_mean_one_thing_are_taken_so(given, wanted):
    assert placed(**given) == wanted


@pytest.mark.parametrize("given", [{"monotone": (1, 0), "base": 1}, {"groups": ((0, 3),)}], ids=str)
def test_the_empty_column_cannot_be_constrained(given):
    with pytest.raises(UserError, match="A constraint is on place 0"):
        placed(**given)
