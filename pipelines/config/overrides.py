"""Quotes the command-line values that Hydra's grammar would refuse or misread."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from pipelines.config.column_names import quoted_names, takes_names
from pipelines.records.credentials import through_environment
from stages.core.hints import alternatives
from stages.core.params import Setting
from stages.core.stage import RunFolder

_URI_WITH_USER = re.compile(r"[\w+.-]+://[^/]*@")
# A password may hold commas, which then separate no items.
_ITEM = re.compile(rf"(?:{_URI_WITH_USER.pattern})?[^,\[\]\s]([^,\[\]]*[^,\[\]\s])?")
_WORD = re.compile(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|(?:\$\{[^{}]*\}|\\.|[^,\[\]{}()'"\s])+""")


def concealed_override(override: str) -> str:
    """A quoted override, with each value that holds credentials moved to the environment."""
    key, equals, value = override.partition("=")

    def concealed(word: re.Match[str]) -> str:
        if "://" not in word[0]:
            return word[0]
        text = str(OverridesParser.create().parse_override(f"key={word[0]}").value())
        hidden = through_environment(text)
        return word[0] if hidden == text else QuotedString(hidden, Quote.single).with_quotes()

    return key + equals + _WORD.sub(concealed, value)


def quoted_override(override: str, settings: Mapping[str, Setting], is_sweep: bool = False) -> str:
    """Lets `date=2024/größe.csv` through, and keeps the folder `2024_01` from being a number."""
    key, _, value = override.partition("=")
    if not value or override.startswith("-"):
        return override
    setting = settings.get(key.lstrip("+"))
    if setting and takes_names(key.lstrip("+"), setting.hint):
        return f"{key}={quoted_names(value, setting.hint, is_sweep)}"
    if value[0] in "'\"{":
        return override
    members = set(alternatives(setting.hint) if setting else ())
    is_text = bool({str, Path, RunFolder} & members) and not {int, float, bool} & members

    def quoted(item: str) -> str:
        try:
            parsed = OverridesParser.create().parse_override(f"key={item}")
            is_misread = is_text and isinstance(parsed.value(), int | float)
            is_misread = is_misread or bool(_URI_WITH_USER.match(item))
            if not is_misread and (is_sweep or not (is_text and parsed.is_sweep_override())):
                return item
        except HydraException:
            pass
        return QuotedString(os.path.expanduser(item), Quote.single).with_quotes()

    is_list = value.startswith("[")
    syntax = _URI_WITH_USER.sub("", value)
    has_items = is_list or (is_sweep and "," in syntax and "(" not in syntax)
    if not has_items:
        return f"{key}={quoted(value)}"
    if "'" in value or '"' in value or "{" in value:
        return override
    is_text = is_text and not is_list
    return f"{key}={_ITEM.sub(lambda item: quoted(item[0]), value)}"
