"""Reads the command's `key=value` words. Hydra's parser is slow to load, so it gets few."""

import re
from functools import cache
from typing import Any, NamedTuple

from pipelines.config.sources import bundled_settings

_KEY = re.compile(r"\+experiment|[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)
_TEXT = re.compile(
    r"(?!(?i:null|true|false|inf|nan)$)([A-Za-z]|\.{0,2}/)(?!.*//)[\w/.@:-]*", re.ASCII
)
_NUMBER = re.compile(r"(0|[1-9]\d*)(\.\d+)?", re.ASCII)
_CONSTANTS = {"true": True, "false": False}


class Word(NamedTuple):
    key: str
    choices: list[tuple[str, Any]]
    """Each value, as a word spells it and as it is meant. Only a sweep has several."""


@cache
def read_word(text: str, is_sweep: bool) -> Word | None:
    """None for a flag, an interpolation, a mistake, or a sweep that is not a grid."""
    key, _, value = text.partition("=")
    if _KEY.fullmatch(key):
        items = value.split(",") if is_sweep and not value.startswith("[") else [value]
        try:
            return Word(key, [(f"{key}={item}", _simple(key, item)) for item in items])
        except ValueError:
            pass
    return _read_by_hydra(text, is_sweep)


def _simple(key: str, text: str) -> Any:
    if text[:1] + text[-1:] == "[]" and all(map(_TEXT.fullmatch, text[1:-1].split(","))):
        if "tuple" in _hint(key):
            return text[1:-1].split(",")
    elif text == "null" or _TEXT.fullmatch(text):
        return None if text == "null" else text
    elif not re.search("str|Path|RunFolder", _hint(key)):
        if _NUMBER.fullmatch(text):
            return float(text) if "." in text else int(text)
        if text in _CONSTANTS:
            return _CONSTANTS[text]
    raise ValueError(text)


def _hint(key: str) -> str:
    return str(setting.hint) if (setting := bundled_settings().get(key)) else ""


def _read_by_hydra(text: str, is_sweep: bool) -> Word | None:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import ValueType
    from hydra.errors import HydraException

    from pipelines.config.overrides import concealed_override, quoted_override

    if text.startswith("-"):
        return None
    parse = OverridesParser.create().parse_override
    try:
        quoted = concealed_override(quoted_override(text, bundled_settings(), is_sweep))
        override = parse(quoted)
    except HydraException:
        return None
    key = override.get_key_element()
    if "${" in quoted or "???" in quoted:
        return None
    if not override.is_sweep_override():
        return Word(key, [(text, override.value())])
    is_glob = override.value_type is ValueType.GLOB_CHOICE_SWEEP
    if is_glob or not (is_sweep and override.is_discrete_sweep()):
        return None
    spelt = [f"{key}={value}" for value in override.sweep_string_iterator()]
    return Word(key, [(word, parse(word).value()) for word in spelt])
