"""SQL text as nested lists of tokens: enough to find its clauses and comparisons, and amend them.

Polars parses and runs the text. Whatever is not understood here goes to it unchanged.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

Tokens: TypeAlias = list[Any]
"""Strings, and a list for each pair of round brackets."""

_NAME = r'"(?:[^"]|"")*"|`[^`]*`|[^\W\d]\w*'
_TOKEN = re.compile(
    r"--[^\n]*|/\*.*?\*/|(?:(?:DATE|TIMESTAMP)\s+|[bx])?'(?:[^']|'')*'"
    r"|(?:GROUP|ORDER)\s+BY\b|DISTINCT\s+FROM\b"
    rf"|(?:{_NAME})(?:\.(?:{_NAME}|\*))*|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|->>?|//|[<>=!~^@|&:]+|\S",
    re.I | re.S,
)
_LITERAL = re.compile(r"(?:(?:DATE|TIMESTAMP)\s+)?'(.*)'", re.I | re.S)
ORDERS = {"<", "<=", ">", ">=", "BETWEEN"}
PATTERNS = {"LIKE", "ILIKE", "RLIKE", "REGEXP", "~", "!~", "~~", "^@"}
_COMPARISONS = {*ORDERS, *PATTERNS, "=", "==", "<>", "!=", "<=>", "IN", "DISTINCT FROM"}
JOIN_WORDS = {"JOIN", "INNER", "LEFT", "RIGHT", "FULL", "OUTER", "CROSS", "NATURAL"}
JOIN_WORDS |= {"ASOF", "SEMI", "ANTI"}
LAST_CLAUSES = {"LIMIT", "OFFSET", "FETCH"}
CLAUSES = {"WHERE", "GROUP BY", "HAVING", "WINDOW", "QUALIFY", "ORDER BY", *LAST_CLAUSES}
_ENDS_OPERAND = {*_COMPARISONS, *JOIN_WORDS, *CLAUSES, ",", "AND", "OR", "NOT", "IS", "AS", "ON"}
_ENDS_OPERAND |= {"SELECT", "DISTINCT", "FROM", "CASE", "WHEN", "THEN", "ELSE", "END"}


def tokens_of(sql: str) -> Tokens:
    open_lists: list[Tokens] = [[]]
    for token in _TOKEN.findall(sql.strip().rstrip(";")):
        if token == "(":
            open_lists[-1].append(inner := list[Any]())
            open_lists.append(inner)
        elif token == ")" and len(open_lists) > 1:
            open_lists.pop()
        elif token in ")'":
            raise SyntaxError(f"a {token} has no partner")
        elif not token.startswith(("--", "/*")):
            open_lists[-1].append(token)
    if len(open_lists) > 1:
        raise SyntaxError("a ( has no partner")
    return open_lists[0]


def text_of(tokens: Tokens) -> str:
    return " ".join(each if isinstance(each, str) else f"({text_of(each)})" for each in tokens)


def word(tokens: Tokens, at: int) -> str:
    """In capitals; ( for brackets; and empty past either end."""
    token = tokens[at] if 0 <= at < len(tokens) else ""
    return " ".join(token.upper().split()) if isinstance(token, str) else "("


def find(tokens: Tokens, words: Collection[str], start: int = 0) -> int:
    """The place of the first of the words outside brackets, or else the end."""
    return next((at for at in range(start, len(tokens)) if word(tokens, at) in words), len(tokens))


def term_end(tokens: Tokens, at: int) -> int:
    """Where the term ends that begins here: a value, a call with its window, or a CASE."""
    while word(tokens, at) in ("-", "+"):
        at += 1
    depth = 0
    while word(tokens, at):
        depth += (word(tokens, at) == "CASE") - (word(tokens, at) == "END")
        at += 1
        if depth <= 0:
            break
    while word(tokens, at) in ("(", "FILTER", "OVER", "::"):
        at += 1 if word(tokens, at) == "(" else 2
    return at


def levels(tokens: Tokens) -> Iterator[Tokens]:
    """Each list, the innermost first."""
    for inner in [each for each in tokens if isinstance(each, list)]:
        yield from levels(inner)
    yield tokens


def names_in(tokens: Tokens) -> list[str]:
    """Each word or part of a dotted name, without its quotes. Some are SQL's own words."""
    plain = (each for level in levels(tokens) for each in level if isinstance(each, str))
    found = (re.findall(_NAME, each) for each in plain if not each.endswith("'"))
    return [name.strip('"`').replace('""', '"') for parts in found for name in parts]


def add_order(tokens: Tokens, keys: Sequence[str], before: Collection[str] = ()) -> None:
    """Lets `keys` break any ties, ahead of the first of the words `before`."""
    order = find(tokens, {"ORDER BY"})
    if keys and word(tokens, order + 1) != "ALL":
        start = order if order < len(tokens) else find(tokens, {"FROM"}) % max(len(tokens), 1)
        end = find(tokens, before, start)
        tokens[end:end] = ["," if order < len(tokens) else "ORDER BY", ", ".join(keys)]


@dataclass(frozen=True)
class Operand:
    """One side of a comparison."""

    level: Tokens
    start: int
    stop: int

    @property
    def tokens(self) -> Tokens:
        return self.level[self.start : self.stop]

    @property
    def literal(self) -> str | None:
        """The text, if it is one quoted word or time."""
        found = self.stop == self.start + 1 and _LITERAL.fullmatch(text_of(self.tokens))
        return found[1].replace("''", "'") if found else None

    @property
    def column(self) -> str | None:
        is_name = self.stop == self.start + 1 and word(self.level, self.start) != "("
        return names[-1] if is_name and (names := names_in(self.tokens)) else None


def comparisons(tokens: Tokens) -> Iterator[tuple[str, Operand, Operand]]:
    """Each operator with its two sides, once in each order. IN and BETWEEN give several."""
    for level in levels(tokens):
        for at in [at for at in range(len(level)) if word(level, at) in _COMPARISONS]:
            start = stop = at
            while word(level, stop - 1) in ("NOT", "IS"):
                start = stop = stop - 1
            while start and not _ends_operand(level, start - 1):
                start -= 1
            operator, others = word(level, at), [_operand_from(level, at + 1)]
            if operator == "BETWEEN":
                others.append(_operand_from(level, others[0].stop + 1))
            elif operator == "IN" and word(level, at + 1) == "(":
                items = level[at + 1]
                commas = [place for place, item in enumerate(items) if item == ","]
                others = [_operand_from(items, place + 1) for place in (-1, *commas)]
            for other in others:
                yield operator, Operand(level, start, stop), other
                yield operator, other, Operand(level, start, stop)


def _operand_from(level: Tokens, start: int) -> Operand:
    stops = (at for at in range(start, len(level)) if _ends_operand(level, at))
    return Operand(level, start, next(stops, len(level)))


def _ends_operand(level: Tokens, at: int) -> bool:
    is_function = word(level, at) in ("LEFT", "RIGHT") and word(level, at + 1) == "("
    return word(level, at) in _ENDS_OPERAND and not is_function
