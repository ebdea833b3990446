"""The compiled loop that reads `label qid:ID index:value … # comment` lines.

As in SVMlight, `qid:`, `sid:` and `cost:` may stand anywhere after the label. XGBoost writes the
cost, a row's weight, as `label:weight`.

A value is the float32 nearest to the float64 nearest to its text, as `float32(float(text))` gives.
The rare value that this loop cannot settle is left for Python to read.
"""

from typing import Any

import numpy as np

from stages.core.backend.jit import cached, helper

_POWERS = np.array([float(f"1e{exponent}") for exponent in range(64)])
_DOCID, _NAN, _QID, _SID, _COST = (
    np.frombuffer(word, np.uint8) for word in (b"docid", b"nan", b"qid", b"sid", b"cost")
)
_NEWLINE, _SPACE, _HASH, _PLUS, _MINUS, _DOT, _ZERO, _COLON, _EQUALS = b"\n #+-.0:="
_E = ord("e")
_LOWER = 32


@helper
def _byte(text: np.ndarray, at: int) -> int:
    # An unsigned index spares numba's test for a negative one.
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@helper
def _ends_word(byte: int) -> bool:
    return byte <= _SPACE or byte == _HASH


@helper
def _skip_blanks(text: np.ndarray, at: int) -> int:
    while _byte(text, at) <= _SPACE and _byte(text, at) != _NEWLINE:
        at += 1
    return at


@helper
def _word_end(text: np.ndarray, at: int) -> int:
    while not _ends_word(_byte(text, at)):
        at += 1
    return at


@helper
def _spells(text: np.ndarray, at: int, word: np.ndarray) -> bool:
    matched = 0
    while matched < len(word) and _byte(text, at + matched) | _LOWER == word[matched]:
        matched += 1
    return matched == len(word)


@helper
def _is_key(text: np.ndarray, at: int, key: np.ndarray) -> bool:
    return _spells(text, at, key) and _byte(text, at + len(key)) == _COLON


@helper
def _digits(text: np.ndarray, at: int, number: int) -> tuple[int, int]:
    """Appends digits to `number`, which overflows past 18 of them."""
    while _byte(text, at) >= _ZERO and _byte(text, at) <= _ZERO + 9:
        number = number * 10 + (_byte(text, at) - _ZERO)
        at += 1
    return at, number


@helper
def _leading_digits(text: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """The first 18 significant digits, and how many follow them."""
    number = dropped = 0
    for at in range(start, end):
        if number >= 10**17:
            dropped += _byte(text, at) != _DOT
        elif _byte(text, at) != _DOT:
            number = number * 10 + _byte(text, at) - _ZERO
    return number, dropped


@helper
def _number(text: np.ndarray, at: int) -> tuple[int, float, bool]:
    """Where the number ends, its value, and whether that value is sure to round correctly."""
    negative = _byte(text, at) == _MINUS
    start = at + (negative or _byte(text, at) == _PLUS)
    at, mantissa = _digits(text, start, 0)
    count, exponent = at - start, 0
    if _byte(text, at) == _DOT:
        point = at + 1
        at, mantissa = _digits(text, point, mantissa)
        count, exponent = count + at - point, point - at
    if count > 18:
        mantissa, dropped = _leading_digits(text, start, at)
        exponent += dropped
    sure: Any = count > 0
    if _byte(text, at) | _LOWER == _E:
        sign = _byte(text, at + 1)
        start = at + 1 + (sign in (_MINUS, _PLUS))
        at, written = _digits(text, start, 0)
        exponent += -written if sign == _MINUS else written
        sure = sure and 0 < at - start <= 4
    if not sure or abs(exponent) >= len(_POWERS):
        return at, 0.0, False
    value = mantissa / _POWERS[-exponent] if exponent <= 0 else mantissa * _POWERS[exponent]
    if mantissa >= 2**53 or abs(exponent) > 22:
        # Off by a few float64 steps, which matters only next to a float32 rounding boundary.
        sure = np.float32(value * (1 - 1e-14)) == np.float32(value * (1 + 1e-14))
        sure = sure and (mantissa == 0 or 1e-37 < value < 1e38)
    return at, -value if negative else value, sure and _ends_word(_byte(text, at))


@helper
def _copy(text: np.ndarray, start: int, end: int, target: np.ndarray, used: int) -> int:
    for at in range(start, end):
        target[used + at - start] = text[at]
    target[used + end - start] = _NEWLINE
    return used + end - start + 1


@helper
def _doc_id(text: np.ndarray, at: int) -> tuple[int, int]:
    """The word after `docid =` or `docid:` at the start of a comment, or else its first word."""
    at = _skip_blanks(text, at)
    if _spells(text, at, _DOCID):
        mark = _skip_blanks(text, at + len(_DOCID))
        if _byte(text, mark) in (_EQUALS, _COLON):
            at = _skip_blanks(text, mark + 1)
    end = at
    while _byte(text, end) > _SPACE:
        end += 1
    return at, end


@cached
def scan(
    text: np.ndarray,  # uint8, ending in a newline
    is_weighted: bool,  # whether every row has a label, so that a first pair is label:weight
    needs_doubles: bool,  # whether a value that is sure only as float32 must be deferred
    max_index: int,
    numbers: np.ndarray,  # float64: each line's label and weight, as NaN and 1; then the entries
    lines: np.ndarray,  # int64 (lines,): each row's line, from 0
    starts: np.ndarray,  # int64 (lines + 1,), zeroed
    indices: np.ndarray,  # int32 (entries,)
    deferred: np.ndarray,  # int32 (numbers, 3): a place in `numbers`, and its word's two ends
    query_ids: np.ndarray,  # uint8 (bytes,): one line a row
    doc_ids: np.ndarray,  # uint8 (bytes,): one line a row
) -> tuple[int, int, int, int, int, bool, bool]:
    """Gives where a word is no pair, or -1; the rows, the deferred words and the bytes of both
    kinds of id; whether any row has a weight; and whether every row's indices ascend.
    """
    at = line = row = entry = waiting = query_bytes = doc_bytes = 0
    has_weights, is_sorted, first_entry = False, True, 2 * len(lines)
    while at < len(text):
        at = _skip_blanks(text, at)
        if not _ends_word(_byte(text, at)):
            end = at
            while not _ends_word(_byte(text, end)) and _byte(text, end) != _COLON:
                end += 1
            has_label = _byte(text, end) != _COLON
            # Without a qid after it, label:weight looks like an unlabelled row's feature.
            before_qid = _is_key(text, _skip_blanks(text, _word_end(text, end)), _QID)
            if has_label or is_weighted or before_qid:
                waiting, at = _read(text, at, end, numbers, 2 * row, deferred, waiting), end
                if not has_label:
                    at, has_weights = _word_end(text, end), True
                    waiting = _read(text, end + 1, at, numbers, 2 * row + 1, deferred, waiting)

            previous, query_start, query_end = -1, 0, 0
            while True:
                start = _skip_blanks(text, at)
                if _ends_word(_byte(text, start)):
                    break
                at, index = _digits(text, start, 0)
                if 0 < at - start <= 18 and _byte(text, at) == _COLON and index <= max_index:
                    is_sorted &= index > previous
                    previous, start, slot = index, at + 1, first_entry + entry
                    at, value, sure = _number(text, start)
                    # Beyond 15 characters, a value is sure only as float32.
                    if not sure or (needs_doubles and at - start > 15):
                        at, value = _word_end(text, start), np.nan
                        if at - start != 3 or not _spells(text, start, _NAN):
                            waiting = _defer(deferred, waiting, slot, start, at)
                    indices[np.uint64(entry)], numbers[np.uint64(slot)] = index, value
                    entry += 1
                    continue
                at, may_be_query = _word_end(text, start), has_label or is_weighted or previous < 0
                if _is_key(text, start, _QID) and query_end == 0 and may_be_query:
                    query_start, query_end = start + len(_QID) + 1, at
                elif _is_key(text, start, _COST):
                    start, has_weights = start + len(_COST) + 1, True
                    waiting = _read(text, start, at, numbers, 2 * row + 1, deferred, waiting)
                elif not _is_key(text, start, _SID):
                    return start, 0, 0, 0, 0, False, False

            query_bytes = _copy(text, query_start, query_end, query_ids, query_bytes)
            at = end = start
            if _byte(text, at) == _HASH:
                at, end = _doc_id(text, at + 1)
            doc_bytes = _copy(text, at, end, doc_ids, doc_bytes)
            lines[row], starts[row + 1] = line, entry
            row += 1
        while _byte(text, at) != _NEWLINE:
            at += 1
        at += 1
        line += 1
    return -1, row, waiting, query_bytes, doc_bytes, has_weights, is_sorted


@helper
def _read(text: Any, at: int, end: int, numbers: Any, slot: int, deferred: Any, count: int) -> int:
    """Reads a label or a weight, and gives the new count of deferred words."""
    _, numbers[slot], sure = _number(text, at)
    return count if sure else _defer(deferred, count, slot, at, end)


@helper
def _defer(deferred: np.ndarray, count: int, slot: int, start: int, end: int) -> int:
    deferred[count, 0], deferred[count, 1], deferred[count, 2] = slot, start, end
    return count + 1


@cached
def scatter(starts: np.ndarray, indices: np.ndarray, values: np.ndarray, dense: np.ndarray) -> None:
    for row in range(len(dense)):
        for entry in range(starts[row], starts[row + 1]):
            dense[row, np.uint32(indices[entry])] = values[entry]
