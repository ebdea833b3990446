"""Keeps the user, password and query values of URIs out of everything that is written down."""

import os
import re
from collections.abc import Mapping
from typing import Any

_USER_INFO = re.compile(r"(?<=://)(?:[^/\n]*@|\S*@)+")
_QUERY_VALUE = re.compile(r"([?&;][\w.-]+=)[^&;\s]*")
_INTERPOLATION = re.compile(r"(\$\{[^{}]*\})")
_VARIABLE = "RANKLINE_HIDDEN_"


def without_credentials(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: without_credentials(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_credentials(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return _QUERY_VALUE.sub(r"\1***", _USER_INFO.sub("***@", value))
    return value


def through_environment(text: str) -> str:
    """`text` as an interpolation of environment variables, if it holds credentials.

    Hydra and its launchers save a sweep's config unresolved, so they never see the text itself.
    """
    if without_credentials(text) == text:
        return text
    parts = _INTERPOLATION.split(text)
    return "".join(part if index % 2 else _variable(part) for index, part in enumerate(parts))


def _variable(text: str) -> str:
    number = 0
    while os.environ.setdefault(f"{_VARIABLE}{number}", text) != text:
        number += 1
    return f"${{oc.env:{_VARIABLE}{number}}}"
