"""An npz file as a table. A matrix `X` gives columns f0, f1, …, and `y` is the label."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Collection

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.names import name_key
from stages.ingest.formats.columnar import Frames, Layout, batch_rows, reading
from stages.ingest.formats.text import check_unpacked
from stages.ingest.messages import Origin, quoted
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile, opened

_COLUMNS = {"y": "label", "labels": "label", "weights": "weight", "X": "f", "x": "f"}
_TRANSPOSED_CELLS = 1 << 15


class NpzFile:
    def __init__(self, file: DataFile, params: DataParams) -> None:
        self._source, self._arrays = str(file), _load(file, params)
        self._rows = max((len(array) for array in self._arrays.values() if array.ndim), default=0)
        sizes = self._arrays.get("group", np.empty(0))
        numbered = ("group",) if _are_query_sizes(sizes, self._rows) else ()
        if numbered:
            self._arrays["group"] = np.repeat(np.arange(len(sizes)), sizes)
        for name, array in self._arrays.items():
            if array.ndim not in (1, 2) or len(array) != self._rows:
                raise UserError(
                    f"{file}: {quoted(name)} has shape {array.shape}, not {self._rows:,} rows. "
                    "Save a dense matrix X, labels y, and qid or group."
                )
        names = [column for name, array in self._arrays.items() for column in _names(name, array)]
        _refuse_repeated(names, self._source)
        self.layout = Layout(tuple(names), numbered=numbered)
        self._batch_rows = batch_rows(params, len(names))

    def __str__(self) -> str:
        return self._source

    def frames(self, used: Collection[str], numeric: Collection[str]) -> Frames:
        for top in range(0, self._rows, self._batch_rows):
            rows = slice(top, min(top + self._batch_rows, self._rows))
            columns = (column for a in self._arrays.values() for column in _columns(a[rows]))
            with reading(self._source):
                frame = pl.DataFrame(dict(zip(self.layout.names, columns, strict=True)))
            yield frame, Origin(self._source, np.arange(rows.start, rows.stop) + 1, "row")


def _load(file: DataFile, params: DataParams) -> dict[str, np.ndarray]:
    with opened(file) as stream:
        try:
            with np.load(stream, allow_pickle=False) as archive:
                members = archive.zip.infolist()
                if file.compressed or any(member.compress_type for member in members):
                    check_unpacked(file, sum(member.file_size for member in members), params.limits)
                arrays = dict(archive)
        except UserError:
            raise
        except (ValueError, TypeError, zipfile.BadZipFile, zlib.error):
            raise UserError(
                f"{file} is damaged, or holds Python objects. Save plain arrays with numpy.savez."
            ) from None
    names = [_COLUMNS.get(name, name) for name in arrays]
    _refuse_repeated(names, str(file))
    return dict(zip(names, arrays.values(), strict=True))


def _refuse_repeated(names: list[str], source: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(
            f"{source}: two arrays give the column {quoted(repeated[0])}, since X gives f0, f1, … "
            "and y gives label. Rename one, or leave it out."
        )


def _are_query_sizes(sizes: np.ndarray, rows: int) -> bool:
    is_list = sizes.dtype.kind in "iu" and sizes.ndim == 1
    return is_list and sizes.sum() == rows and bool((sizes > 0).all())


def _names(name: str, array: np.ndarray) -> list[str]:
    if array.ndim == 1 or (array.shape[1] == 1 and name != "f"):
        return [name]
    stem = f"{name}." if name_key(name) == "basemargin" else name
    return [f"{stem}{index}" for index in range(array.shape[1])]


def _columns(rows: np.ndarray) -> np.ndarray:
    """Transposed a block at a time, as a block stays in the processor's cache."""
    rows = rows[:, None] if rows.ndim == 1 else rows
    columns = np.empty(rows.shape[::-1], rows.dtype.newbyteorder("="))
    step = max(64, _TRANSPOSED_CELLS // max(len(columns), 1))
    for top in range(0, len(rows), step):
        columns[:, top : top + step] = rows[top : top + step].T
    return columns
