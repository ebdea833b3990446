import re
from dataclasses import dataclass

import pytest

from pipelines.errors import UserError
from pipelines.params import build_params, config_keys, converted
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
