"""A column's name reaches its setting as typed, from the command and from `run`."""

import pytest

from pipelines import api
from pipelines.config import bundled_settings, compose
from pipelines.config.overrides import quoted_override
from stages.core.params import build_params
from stages.growth import TreeParams

NAMES = [
    *("price (USD)", "bm25(title, body)", "max(1)", "range(3)", "x[0]", "[id]", "{a}", "a=b"),
    *("true", "nan", "inf", "1.5", "1e3", "007", "2024_01", "größe", "it's", '5"', "a:b", "#", "%"),
]


def tree_of(config):
    return build_params(TreeParams, "tree", config, "tree")


@pytest.fixture
def composed(monkeypatch):
    """The config that `run` would run."""
    monkeypatch.setattr(api, "run_pipeline", lambda config, *_, **__: {"run_dir": config})
    monkeypatch.setattr(api, "open_run", lambda config: config)
    return lambda overrides: api.run(None, overrides)


def test_names_need_no_quotes_in_the_command():
    joined = ",".join(NAMES)
    config = compose(
        [
            f"data.ignore=[{joined},3,-1,'a,b', null]",
            f"tree.interaction_constraints=[[{joined}],[0,'1']]",
            "tree.monotone_constraints={" + ",".join(f"{name}:-1" for name in NAMES) + "}",
        ]
    )
    assert config["data"]["ignore"] == [*NAMES, 3, -1, "a,b", "null"]
    assert tree_of(config).interaction_constraints == (tuple(NAMES), (0, "1"))
    assert tree_of(config).monotone_constraints == dict.fromkeys(NAMES, -1)


@pytest.mark.parametrize("name", ["max(1)", "[id]", "{a}", "true", "1e3", "a,b", "'tis", "a)"])
def test_a_single_name_needs_no_quotes(name):
    assert compose([f"data.label={name}"])["data"]["label"] == name


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("data.label=0,click,f(a,b),null", "data.label=0,click,'f(a,b)',null"),
        ("data.label=choice(a,b)", "data.label=choice(a,b)"),
        ("data.label=${data.query}", "data.label=${data.query}"),
        ("data.ignore=[],[a,é],['x,y']", "data.ignore=[],[a,'é'],['x,y']"),
        ("tree.monotone_constraints={a:1},[1,-1]", "tree.monotone_constraints={a:1},[1,-1]"),
        ("memory.host_limit=1e9", "memory.host_limit=1e9"),
    ],
)
def test_sweeps_and_interpolations_keep_their_meaning(override, expected):
    assert quoted_override(override, bundled_settings(), is_sweep=True) == expected


def test_run_takes_any_text_as_a_name(composed):
    names = [*NAMES, "a,b", " a ", "null", "3", "${x}", "\\${x}", "a\\", "a\\'b", "a\nb", "???"]
    constraints = dict.fromkeys(names, 1)
    config = composed(
        {"data.ignore": names, "data.label": "???", "tree": {"monotone_constraints": constraints}}
    )
    assert (config["data"]["ignore"], config["data"]["label"]) == (names, "???")
    assert tree_of(config).monotone_constraints == constraints
