"""How people name columns, and how a name that is loosely written is found."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from itertools import count, takewhile

from stages.core.errors import UserError
from stages.ingest.messages import listed, quoted

UNNAMED = "Unnamed: "
SEARCH_NUMBER = "(search)"
"""The column that numbers the searches of a table with one row for each."""
USUAL_NAMES = {
    "label": ("label", "relevance", "target"),
    "query": ("qid", "query", "queryid", "group"),
    "doc": ("doc", "docid", "docno", "documentid"),
    "base_margin": ("basemargin", "basemargin.0"),
}


_UNIT_NAME = re.compile(
    r"(user|session|visit|visitor|customer|client|member|account|shopper)(id|uuid|key|hash)?"
    r"|(device|anonymous|cookie|u)id|query|(query|search)(text|string|terms?)|searchquery|keywords?"
)
_THING = (
    "(?:item|product|article|listing|user|customer|seller|merchant|vendor|supplier|shop|store|brand"
    "|(?:sub)?category|genre|author|artist|publisher|advertiser|campaign|hotel|city|region|country)"
)
_ID_WORD = re.compile(rf"(u|uu|gu|{_THING})?id|key|sku|asin|isbn|zip|(zip|post)?code")
_NAMED_THING = re.compile(rf"(id )?({_THING} )*{_THING}( id)?( no| nr| number| idx| hash| ref)?")
_FIGURE_WORD = re.compile("by|per|n|num|count|sum|mean|avg|rate|ctr|has|is|same|row")


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", name).casefold()


def known_spellings(own: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The `known` spelling of each of the `own` names that has one with the same key."""
    strange = sorted({*own}.difference(known))
    lacking = {name_key(name): name for name in sorted({*known} - {*own})} if strange else {}
    return {name: lacking.pop(name_key(name)) for name in strange if name_key(name) in lacking}


def united(lists: Iterable[Collection[str]]) -> tuple[str, ...]:
    """Every name once, in order of first appearance and as it was first spelt."""
    names: dict[str, None] = {}
    for own in lists:
        known = known_spellings(own, names)
        names |= {name: None for name in own if name not in known}
    return tuple(names)


def repeated(names: Iterable[str]) -> str | None:
    return next((name for name, times in Counter(names).items() if times > 1), None)


def is_id_name(name: str) -> bool:
    """Whether it names a key, as item_id, zipCode and seller do, and not clicks_by_id."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().split() or [""]
    is_named = _ID_WORD.fullmatch(words[-1]) or _NAMED_THING.fullmatch(" ".join(words))
    return bool(is_named) and not any(map(_FIGURE_WORD.fullmatch, words))


def is_unit_name(name: str) -> bool:
    """Whether it is a usual name for a user, a session or a query's text."""
    return bool(_UNIT_NAME.fullmatch(name_key(name)))


class Names:
    """Finds a table's columns as exactly written or, failing that, as loosely written."""

    def __init__(self, names: Iterable[str], source: str) -> None:
        self.all, self.source = tuple(names), source
        self._exact = set(self.all)
        self._loose: dict[str, list[str]] = {}
        for name in self.all:
            self._loose.setdefault(name_key(name), []).append(name)

    def find(self, wanted: int | str) -> str | None:
        if wanted in self._exact:
            return str(wanted)
        if isinstance(wanted, int):
            is_index = -len(self.all) <= wanted < len(self.all)
            return self.all[wanted] if is_index else self.find(str(wanted))
        alike = self._loose.get(name_key(wanted), [])
        return alike[0] if len(alike) == 1 else None

    def find_role(self, wanted: int | str, role: str) -> str | None:
        """A list of base margins goes by its first column."""
        return self.find(wanted) or (self.find(f"{wanted}.0") if role == "base_margin" else None)

    def margin_columns(self, roles: dict[str, str]) -> tuple[str, ...]:
        """One column, or `name.0`, `name.1`, … with one for each output."""
        first = roles.get("base_margin")
        if first is None or not first.endswith(".0"):
            return () if first is None else (first,)
        return tuple(takewhile(self._exact.__contains__, (f"{first[:-1]}{n}" for n in count())))

    def require(self, wanted: int | str, key: str) -> str:
        if (name := self.find_role(wanted, key.removeprefix("data."))) is not None:
            return name
        near = difflib.get_close_matches(str(wanted), self.all[:5000], 1)
        hint = f"Did you mean {quoted(near[0])}?" if near else f"It has {listed(self.all)}."
        raise UserError(f"{key}: {self.source} has no column {wanted!r}. {hint}")

    def matching(self, wanted: int | str, key: str) -> list[str]:
        """The columns that an entry of the setting `key` means: by name, by glob, or as a list."""
        if self.find(wanted) is None and isinstance(wanted, str):
            found = [n for n in self.all if fnmatchcase(n, wanted) or n.startswith(f"{wanted}.")]
            if found:
                return found
        return [self.require(wanted, key)]

    def usual(self, role: str, taken: Iterable[str]) -> str | None:
        free = self._exact.difference(taken)
        found = [
            n for key in USUAL_NAMES.get(role, ()) for n in self._loose.get(key, ()) if n in free
        ]
        if len(found) > 1:
            raise UserError(
                f"{self.source}: each of {listed(found)} could be the {role} column. Set "
                f"data.{role}, and add the other to data.ignore unless it is a feature."
            )
        return found[0] if found else None
