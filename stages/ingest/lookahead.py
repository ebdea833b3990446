"""Settles what one batch leaves open about a column, by reading on until a cell shows it.

The first such cell in the data decides, so the size of a batch never changes the answer.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from stages.ingest.cells import Cells
from stages.ingest.dates import DateOrder, order_shown
from stages.ingest.spelling import name_key


class Lookahead:
    def __init__(
        self,
        column: Callable[[str], Iterator[tuple[Cells, str]]],
        date_orders: Mapping[str, Any],
    ) -> None:
        """`column` gives a column's cells from the first row on, with its name among them."""
        self._column, self._lock = column, threading.Lock()
        self._orders: dict[str, DateOrder | None] = dict(date_orders)

    @property
    def date_orders(self) -> dict[str, str]:
        """By the key of a column's name."""
        return {key: order for key, order in sorted(self._orders.items()) if order}

    def date_order(self, name: str) -> DateOrder | None:
        with self._lock:
            if (key := name_key(name)) not in self._orders:
                shown = (order_shown(cells.text(own)) for cells, own in self._column(name))
                self._orders[key] = next(filter(None, shown), None)
            return self._orders[key]

    def holds_text(self, name: str) -> bool:
        """Whether it has no number or date before its first word, not counting NA and the like."""
        for cells, own in self._column(name):
            if (given := cells.text(own).is_not_null()).any():
                first = cells.where(given.to_numpy() & (given.cum_sum() == 1).to_numpy())
                return bool(first.numbers(own)[1][0] and first.days(own)[1][0])
        return True
