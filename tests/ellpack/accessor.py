"""A page as ELLPACK defines it, whatever its storage."""

from dataclasses import dataclass

import numpy as np

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import HostPages, PackedRows, Pages, WideTiles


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
        pages, cells = self.pages, self.pages.cells
        chosen = np.arange(*rows.indices(pages.rows))
        if isinstance(cells, PackedRows):
            return self._unpacked(cells, chosen)
        if isinstance(cells, HostPages):
            bins = self._host_bins(cells, chosen)
        else:
            bins = self.backend.to_host(cells.bins[rows, : pages.features])
        symbols = self._symbols(bins, pages.cuts.ptrs[:-1])
        if isinstance(cells, WideTiles):
            folded, codes = pages.cuts.folded, self.backend.to_host(cells.folded)[:, chosen].T
            symbols[:, folded] = self._symbols(codes, pages.cuts.ptrs[:-1][folded])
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

    def _symbols(self, bins: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        return np.where(bins == np.iinfo(bins.dtype).max, self.null_symbol, bins + firsts)

    def _host_bins(self, cells: HostPages, rows: np.ndarray) -> np.ndarray:
        bins = np.empty((len(rows), self.pages.features), np.uint8)
        owners, places = np.divmod(rows, cells.page_rows)
        for page in np.unique(owners):
            bins[owners == page] = cells.pages[page].bins[places[owners == page], : bins.shape[1]]
        return bins

    def _unpacked(self, cells: PackedRows, rows: np.ndarray) -> np.ndarray:
        ptrs, features, stride = self.pages.cuts.ptrs, self.pages.features, self.pages.row_stride
        lengths, stored = stored_symbols(self.pages, rows, self.backend)
        feature = np.searchsorted(ptrs + np.arange(features + 1), stored, "right") - 1
        shown = np.where(stored - feature == ptrs[feature + 1], self.null_symbol, stored - feature)
        if (cells.absent_bins < 0).all():
            symbols = np.full((len(rows), stride), self.null_symbol)
            symbols[np.arange(stride) < lengths[:, None]] = shown
            return symbols
        symbols = np.tile(ptrs[:-1] + cells.absent_bins, (len(rows), 1))
        symbols[np.repeat(np.arange(len(rows)), lengths), feature] = shown
        return np.sort(symbols, axis=1)[:, :stride]


def stored_symbols(
    pages: Pages, rows: np.ndarray, backend: Backend
) -> tuple[np.ndarray, np.ndarray]:
    """How many symbols other than null each of `rows` holds, and those symbols, on the host."""
    packed = pages.cells
    assert isinstance(packed, PackedRows)
    if packed.starts is None:
        firsts, sizes = rows * packed.stride, np.full(len(rows), packed.stride)
    else:
        starts = backend.to_host(packed.starts)
        firsts, sizes = starts[rows], starts[rows + 1] - starts[rows]
    owners = np.repeat(np.arange(len(rows)), sizes)
    slots = np.arange(len(owners)) + (firsts - np.cumsum(sizes) + sizes)[owners]
    word, shift = np.divmod(slots * packed.symbol_bits, 32)
    low, high = (
        backend.to_host(packed.words[backend.to_device(at, np.int64)]).astype(np.int64)
        for at in (word, word + 1)
    )
    symbols = (high << 32 | low) >> shift & ((1 << packed.symbol_bits) - 1)
    real = symbols != len(pages.cuts.values) + len(pages.cuts.min_values)
    return np.bincount(owners[real], minlength=len(rows)), symbols[real]
