"""The one kind of error that is shown without a traceback, and how its message names keys.

A message names a setting by its config key, as in `data.label` or `metrics=[]`, and puts users'
text in quotes. Advice that only a key can follow stands in parentheses, or in a sentence of its
own, so that a front end without that key can leave it out and the rest still reads.
"""

import re
from collections.abc import Mapping

Spelling = Mapping[str, str | None]
"""By config key, a front end's name for it, or None where the front end has no such setting."""

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
# A plain word, such as "metrics", is a key only where it opens the message or is given a value.
_KEY = r"(?<![\w./-])(?P<key>[a-z]+(?:[._][a-z0-9]+)+\b|\A[a-z]+\b|[a-z]+(?==))"
_VALUE = r"(?:(?<==)|(?<=\bor )(?=null))(?P<value>null|true|false)\b"
_TOKEN = re.compile(f"{_QUOTED}|{_VALUE}|{_KEY}")
_ASIDE = re.compile(rf"{_QUOTED}|(?P<aside> \((?:{_QUOTED}|[^()])*\))")
_SENTENCE = re.compile(rf"(?:{_QUOTED}|.)+?(?:\.(?= )|\Z)", re.DOTALL)
_IN_PYTHON = {"null": "None", "true": "True", "false": "False"}


class UserError(ValueError):
    """A mistake in the data, the settings or the machine, and not a fault of Rankline's.

    It is a `ValueError`. Its message names the place, such as a file's line or a setting, and the
    remedy. The command prints it and exits with 1.
    """


def keys_in(message: str) -> set[str]:
    """The words of a message that are written as keys are."""
    return {token["key"] for token in _TOKEN.finditer(message) if token["key"]}


def spelled(message: str, names: Spelling) -> str:
    """The message for a caller in Python, who knows the keys by `names`."""
    lacking = {key for key in keys_in(message) if names.get(key, key) is None}

    def usable(found: re.Match[str]) -> str:
        return "" if found["aside"] and lacking & keys_in(found["aside"]) else found[0]

    def renamed(token: re.Match[str]) -> str:
        return _IN_PYTHON.get(token["value"]) or names.get(token["key"]) or token[0]

    fault, *advice = _SENTENCE.findall(_ASIDE.sub(usable, message)) or [""]
    kept = [sentence for sentence in advice if not lacking & keys_in(sentence)]
    return _TOKEN.sub(renamed, "".join([fault, *kept]))
