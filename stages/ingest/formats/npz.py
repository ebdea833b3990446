"""An npz file as a table. A matrix `X` gives columns f0, f1, …, and `y` is the label."""

import zipfile
import zlib

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.ingest.columns.names import name_key, repeated
from stages.ingest.formats.columnar import Frames, TableFile, reading
from stages.ingest.formats.text import check_unpacked
from stages.ingest.messages import Origin, quoted
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile, opened

_COLUMNS = {"y": "label", "labels": "label", "weights": "weight", "X": "f", "x": "f"}
_TRANSPOSED_CELLS = 1 << 15


def open_npz(file: DataFile, params: DataParams) -> TableFile:
    arrays = _load(file, params)
    rows = max((len(array) for array in arrays.values() if array.ndim), default=0)
    sizes = arrays.get("group", np.empty(0))
    is_list = sizes.dtype.kind in "iu" and sizes.ndim == 1
    numbered = ("group",) if is_list and sizes.sum() == rows and (sizes > 0).all() else ()
    arrays |= {name: np.repeat(np.arange(len(sizes)), sizes) for name in numbered}
    for name, array in arrays.items():
        if array.ndim not in (1, 2) or len(array) != rows:
            raise UserError(
                f"{file}: {quoted(name)} has shape {array.shape}, not {rows:,} rows. "
                "Save a dense matrix X, labels y, and qid or group."
            )
    names = [own for name, array in arrays.items() for own in _names(name, array)]
    if (twice := repeated(names)) is not None:
        raise UserError(
            f"{file}: two arrays give the column {quoted(twice)}, since X gives f0, f1, … "
            "and y gives label. Rename one, or leave it out."
        )

    def frames(*_: object) -> Frames:
        for top in range(0, rows, size := params.rows_of_batch(len(names))):
            columns = (own for array in arrays.values() for own in _columns(array[top:][:size]))
            with reading(str(file)):
                frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
            yield frame, Origin(str(file), np.arange(frame.height) + top + 1, "row")

    return TableFile(str(file), tuple(names), frames, numbered=numbered)


def _load(file: DataFile, params: DataParams) -> dict[str, np.ndarray]:
    with opened(file) as stream:
        try:
            with np.load(stream, allow_pickle=False) as archive:
                members = archive.zip.infolist()
                if file.compressed or any(member.compress_type for member in members):
                    check_unpacked(file, sum(member.file_size for member in members), params.limits)
                return dict(archive)
        except UserError:
            raise
        except (ValueError, TypeError, zipfile.BadZipFile, zlib.error):
            raise UserError(
                f"{file} is damaged, or holds Python objects. Save plain arrays with numpy.savez."
            ) from None


def _names(name: str, array: np.ndarray) -> list[str]:
    name = _COLUMNS.get(name, name)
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
