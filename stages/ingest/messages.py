"""How messages name cells, rows and files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from stages.core.errors import UserError

Place: TypeAlias = Callable[[int], str]
"""How a message names a row, such as "train.txt, line 12"."""


@dataclass(frozen=True)
class Origin:
    """Where a batch's rows came from."""

    source: str
    """The first file, if there are several."""
    numbers: np.ndarray  # int64 (rows,)
    unit: str = "line"
    later: tuple[tuple[int, str], ...] = ()
    """The first row and the name of each further file."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __call__(self, row: int) -> str:
        begun = [name for start, name in self.later if start <= row % len(self)]
        return f"{begun[-1] if begun else self.source}, {self.unit} {self.numbers[row]}"

    def sizes(self) -> Iterator[tuple[str, int]]:
        starts, names = zip((0, self.source), *self.later, strict=True)
        return zip(names, np.diff([*starts, len(self)]).tolist(), strict=True)

    def take(self, rows: Any) -> "Origin":
        """`rows` is a slice, a mask, or places that ascend."""
        rows = np.arange(len(self))[rows]
        later = tuple((int(rows.searchsorted(start)), name) for start, name in self.later)
        return replace(self, numbers=self.numbers[rows], later=later)

    @staticmethod
    def joined(parts: Sequence["Origin"]) -> "Origin":
        names, sizes = zip(*(size for part in parts for size in part.sizes()), strict=True)
        later = tuple(zip(np.cumsum(sizes).tolist(), names[1:], strict=False))
        numbers = np.concatenate([part.numbers for part in parts])
        return Origin(names[0], numbers, parts[0].unit, later)


def quoted(text: object) -> str:
    """A cell, short and printable enough for a message."""
    text = str(text)
    return repr(text if len(text) <= 40 else f"{text[:40]}…")


def listed(names: list[str] | tuple[str, ...], most: int = 12) -> str:
    if len(names) <= most:
        return ", ".join(map(quoted, names))
    return f"{listed(names[: most - 1], most)}, …, {quoted(names[-1])} ({len(names):,} in all)"


def refuse_first(wrong: Any, place: Place, complaint: Callable[[int], str]) -> None:
    """Raises for the first row that the mask `wrong` marks."""
    if wrong.any():
        row = int(wrong.argmax())
        raise UserError(f"{place(row)}: {complaint(row)}")


def empty_error(source: str) -> UserError:
    return UserError(f"{source} is empty: it has no rows of data.")


def changed_error(source: str) -> UserError:
    return UserError(
        f"{source} changed or went away between two passes over it. "
        "Leave it as it is until the run ends, and run again."
    )
