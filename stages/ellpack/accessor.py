"""A page as ELLPACK defines it, whatever its storage."""

from dataclasses import dataclass

import numpy as np

from pipelines.errors import UserError
from stages.backend import Backend
from stages.types import MISSING_BYTE, Pages


@dataclass(frozen=True)
class PageAccessor:
    """Shows each row, on the host, as `row_stride` symbols.

    A symbol is an index into `cuts.values`. A row holds those of its present values, in feature
    order, and then the null symbol.
    """

    pages: Pages
    backend: Backend

    @property
    def null_symbol(self) -> int:
        return len(self.pages.cuts.values)

    @property
    def num_symbols(self) -> int:
        return self.null_symbol + 1

    def search_bin(self, value: float, feature: int) -> int:
        """The symbol of the feature's first cut above `value`, or of its last cut if none is."""
        if not 0 <= feature < self.pages.features:
            raise UserError(f"feature must be from 0 to {self.pages.features - 1}, not {feature}.")
        if np.isnan(value):
            return self.null_symbol
        cuts = self.pages.cuts
        begin, end = cuts.ptrs[feature : feature + 2]
        return int(
            begin + np.searchsorted(cuts.values[begin : end - 1], np.float32(value), "right")
        )

    def symbols(self, rows: slice = slice(None)) -> np.ndarray:
        """int64 (rows, row_stride)."""
        pages = self.pages
        bins = self.backend.to_host(pages.cells.columns[:, : pages.rows][:, rows]).T
        symbols = np.where(bins == MISSING_BYTE, self.null_symbol, bins + pages.cuts.ptrs[:-1])
        # Symbols rise with the feature and the null symbol is the greatest.
        return np.sort(symbols, axis=1)[:, : pages.row_stride]

    def copy_into(self, target: np.ndarray, offset: int) -> int:
        """Writes the symbols to flat `target` at `offset`, and returns how far to advance it."""
        size = self.pages.rows * self.pages.row_stride
        if not 0 <= offset <= len(target) - size:
            raise UserError(
                f"{size} symbols do not fit at offset {offset} of a target of {len(target)}."
            )
        if np.iinfo(target.dtype).max < self.null_symbol:
            raise UserError(f"{target.dtype} cannot hold {self.num_symbols} symbols. Use int64.")
        target[offset : offset + size] = self.symbols().ravel()
        return size
