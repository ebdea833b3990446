import re
from dataclasses import dataclass

import pytest

from stages.core.errors import UserError
from stages.core.params import build_params, config_keys, converted
from tests.pipelines.toy import SourceParams


def test_values_come_from_a_section_and_from_keys_named_like_fields():
    config = {"source": {"scale": 2, "names": ["x", "y"]}, "size": 7}
    params = build_params(SourceParams, ["source", "size"], config, "node")
    assert params == SourceParams(size=7, scale=2.0, names=("x", "y"))
    assert type(params.scale) is float
    assert set(config_keys(SourceParams, ["source", "size"])) == {
        "size",
        *(f"source.{name}" for name in ("scale", "order", "names", "fate")),
    }


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"sise": 1}, "Unknown key source.sise. Did you mean size?"),
        ({"size": "big"}, "source.size must be a whole number or null, not 'big'"),
        ({"size": 1.5}, "source.size must be a whole number"),
        ({"size": True}, "source.size must be a whole number"),
        ({"size": 0}, "source: size must be at least 1"),
        ({"scale": None}, "source.scale must be a number, not null"),
        ({"order": "left"}, "source.order must be one of up, down"),
        ({"names": "abc"}, "source.names must be a list"),
        ({"names": ["a", 1]}, "source.names[1] must be text, not 1. Put it in quotes."),
        (3, "source must be a mapping"),
    ],
)
def test_a_bad_value_is_named_by_its_config_key(section, message):
    with pytest.raises(UserError, match=re.escape(message)):
        build_params(SourceParams, "source", {"source": section}, "node")


def test_a_field_without_a_default_must_be_set():
    @dataclass(frozen=True)
    class Output:
        output: str

    with pytest.raises(UserError, match="output is missing"):
        build_params(Output, ["output"], {"output": None}, "node")


def test_a_union_keeps_the_type_that_was_written():
    assert [converted("k", v, float | int | str) for v in (1, 1.5, "1")] == [1, 1.5, "1"]
    assert type(converted("k", 1, float | int)) is int


def test_0_and_1_are_booleans_where_no_number_is_wanted():
    assert converted("k", 0, bool | None) is False
    assert converted("k", 1, bool) is True
    assert type(converted("k", 1, bool | int)) is int
    with pytest.raises(UserError, match="true or false, not 2"):
        converted("k", 2, bool)


def test_a_list_may_be_spelt_as_text():
    assert converted("k", "(1, 0,-1)", tuple[int, ...]) == (1, 0, -1)
    assert converted("k", "(1)", tuple[int, ...]) == (1,)
    assert converted("k", "[[0,1],[2]]", tuple[tuple[int, ...], ...]) == ((0, 1), (2,))
    with pytest.raises(UserError, match="must be a list"):
        converted("k", "(1,", tuple[int, ...])
