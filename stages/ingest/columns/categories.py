"""Which category a value is. Files, frames and requests all ask here.

A value may arrive in any type, or as the text that some library wrote for it. It is the category
that is written exactly so or, failing that, the one that has the same meaning.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from stages.core.errors import UserError
from stages.ingest.messages import listed, quoted

Value: TypeAlias = str | bool | int | float | Decimal

MAY_BE_TIME = re.compile(r"^\s*(\d{4}-\d\d-\d\d|-?P[-T\d]|-?\d+(:\d\d:| day))")
"""Such text may also be the category that is the same time or duration, which needs Polars."""
_BOOLEANS = {"true": "1", "false": "0"}
_ZERO_FRACTION = re.compile(r"(-?[0-9]+)\.0+")
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]{1,3})?")
# As libraries write floats. A code such as 12E3 or 01.5 is not among them.
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)")
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_EXACT_IN_FLOAT64 = 2**53
_AS_TEXT = "Give the column as text, which keeps every digit."


def tidy(text: str) -> str:
    """The same for text that looks the same."""
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))


def meaning(text: str) -> str:
    """The same for True, true and 1, and for 7, 7.0 and 7.000000000."""
    if text[-1:] not in "0eE":
        return text
    if whole := _ZERO_FRACTION.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    return _BOOLEANS.get(text.lower(), text)


class AmbiguousCategory(UserError):
    """A number that could be any of several categories. The message lacks its place."""


class Categories:
    """Finds values among one feature's categories."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._indexes: dict[Callable[[str], Hashable], dict[Hashable, int]] = {}

    @staticmethod
    def of(names: Sequence[str]) -> "Categories":
        """Shares the indexes of any that is in use, as a loaded model's is from call to call."""
        return _IN_USE.setdefault(id(names), Categories(names))

    def code(self, value: Value) -> int | None:
        """None for a value that is none of them."""
        exact = self._exact
        if isinstance(value, float) and not abs(value) < _EXACT_IN_FLOAT64:
            return self._code_of_float(value) if math.isfinite(value) else exact.get(str(value))
        written = value if isinstance(value, str) else _written(value)
        if (code := exact.get(written)) is not None:
            return code
        text = tidy(written)
        if (code := exact.get(text, exact.get(plain := meaning(text)))) is not None:
            return code
        if (code := self._index(_other_meaning).get(plain)) is not None:
            return code if code >= 0 else ~code
        if not plain.isdigit() and _FLOAT.fullmatch(plain):
            return self._code_of_float(float(plain))
        if (
            len(plain) > 15
            and plain.lstrip("-").isdigit()
            and _is_wide(plain)
            and self._were_floats
        ):
            return self._only(_as_double, float(plain))
        # Only text can show leading zeros, so a number may have lost them.
        return None if isinstance(value, str) else self._only(_unusual_number, Decimal(plain))

    def codes(self, values: Sequence[Value | None]) -> list[int | None]:
        """`code` of each, and sooner for text and integers that are written as a category is."""
        exact = self._exact
        found = [exact.get(str(v)) if type(v) in (str, int) else None for v in values]
        for at in [at for at, code in enumerate(found) if code is None]:
            found[at] = None if (value := values[at]) is None else self.code(value)
        return found

    @property
    def needs_text(self) -> bool:
        """Whether some would be confused if they were parsed as floats, as 1 and 01 would."""
        has_unusual = bool(self._index(_unusual_number))
        return has_unusual and any(code < 0 for code in self._index(_as_double).values())

    def _code_of_float(self, value: float) -> int | None:
        if (code := self._only(_as_double, value)) is not None:
            return code
        # pandas' JSON keeps ten digits of a large float, and a spreadsheet fewer.
        if abs(value) >= _EXACT_IN_FLOAT64 and float(f"{value:.11g}") == value and self._wide:
            raise AmbiguousCategory(f"the id {value} has lost digits. {_AS_TEXT}")
        return self._only(_as_single, _as_single(str(value)))

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}

    @cached_property
    def _wide(self) -> list[str]:
        return [name for name in self.names if _is_wide(name)]

    @cached_property
    def _were_floats(self) -> bool:
        """Whether the wide ids came as floats, as pandas makes them beside a null."""
        return all(_FLOAT.fullmatch(name) or Decimal(name) == float(name) for name in self._wide)

    def _index(self, key_of: Callable[[str], Hashable]) -> dict[Hashable, int]:
        """The code with each key. Where several have it, the complement of the first's."""
        if key_of not in self._indexes:
            index: dict[Hashable, int] = {}
            for code, key in enumerate(map(key_of, self.names)):
                if key is not None and (first := index.setdefault(key, code)) != code:
                    index[key] = min(first, ~first)
            self._indexes[key_of] = index
        return self._indexes[key_of]

    def _only(self, key_of: Callable[[str], Hashable], key: Hashable) -> int | None:
        if (code := self._index(key_of).get(key)) is None or code >= 0:
            return code
        alike = [name for name in self.names if key_of(name) == key]
        raise AmbiguousCategory(
            f"the number {key} could be any of the categories {listed(alike, 4)}. {_AS_TEXT}"
        )


_IN_USE: WeakValueDictionary[int, Categories] = WeakValueDictionary()


def unseen_warning(place: str, value: Value) -> str:
    return (
        f"{place}: {quoted(_written(value).strip().removesuffix('.0'))} is not in the training "
        "data. New categories are scored as missing values."
    )


def _written(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _is_wide(name: str) -> bool:
    """Whether it is a whole number of which a float may lose digits."""
    return "," not in name and abs(_as_double(name) or 0) >= _EXACT_IN_FLOAT64


def _other_meaning(name: str) -> str | None:
    return None if (plain := meaning(name)) == name else plain


def _unusual_number(name: str) -> Decimal | None:
    """Leaves out short, plain integers, of which there may be millions."""
    if name.isdigit() and name[0] != "0" and len(name) < 16:
        return None
    return Decimal(name.replace(",", ".")) if _NUMBER.fullmatch(name) else None


def _as_double(name: str) -> float | None:
    return float(name.replace(",", ".")) if _NUMBER.fullmatch(name) else None


def _as_single(name: str) -> float | None:
    """Only for fractions: whole numbers that are one float32 are still different ids."""
    value = _as_double(name)
    return None if value is None or not value % 1 > 0 else float(np.float32(value))


def lookalike_warnings(texts: Sequence[str], subject: str) -> list[str]:
    """Of distinct `texts` that differ only in case or spacing. `subject` says what they are."""
    # As one string, since there can be millions of queries.
    written = "\0".join(["", *texts, ""])
    plain = unicodedata.normalize("NFKC", written).casefold()
    plain = " ".join((plain if plain.isascii() else _INVISIBLE.sub("", plain)).split())
    plain = plain.replace(" \0", "\0").replace("\0 ", "\0").replace(".\0", "\0")
    keys = [] if plain == written else plain.split("\0")[1:-1]
    if len(keys) != len(texts) or len(set(keys)) == len(keys):
        return []
    first, *others = (key for key, times in Counter(keys).most_common() if times > 1)
    alike = [text for key, text in zip(keys, texts, strict=True) if key == first]
    more = f", and {len(others):,} more such sets" if others else ""
    return [
        f"{subject} that look alike and are kept apart: {listed(alike)}{more}. If they mean the "
        "same, spell them the same."
    ]


def split_query_warnings(ids: np.ndarray | None, source: str) -> list[str]:
    is_text = ids is not None and ids.dtype.kind not in "iuf"
    return (
        lookalike_warnings(np.asarray(ids).tolist(), f"{source} has query ids") if is_text else []
    )
