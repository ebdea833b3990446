"""Checks on the cells that are about to be binned, with errors that name the cell."""

from pipelines.errors import UserError
from pipelines.stage import Array
from stages.backend import Backend
from stages.cuts.rule import NO_VALUE, keys_of_bits
from stages.types import Dataset, SparseRows

CODE_LIMIT = 1 << 24  # float32 holds every whole number up to here


def dense_features(data: Dataset) -> Array:
    if isinstance(data.features, SparseRows):
        raise UserError(
            f"{data.targets.source}: sparse features cannot be binned. "
            "Pass a dense array, with NaN where a value is missing."
        )
    return data.features


def infinity_error(data: Dataset, backend: Backend) -> UserError:
    features = dense_features(data)
    row, feature = divmod(int(backend.xp.isinf(features).argmax()), features.shape[1])
    return UserError(
        f"{_place(data, row, feature)} is infinite. "
        "Replace it with a finite number, or with NaN if it is missing."
    )


def category_counts(data: Dataset, backend: Backend) -> dict[int, int]:
    """By categorical feature, the number of codes from 0 to the largest seen."""
    xp, counts = backend.xp, {}
    for feature in data.schema.categories:
        column = xp.ascontiguousarray(dense_features(data)[:, feature])
        codes = xp.clip(xp.where(xp.isnan(column), 0, column), 0, CODE_LIMIT - 1).astype("int32")
        # Compared as keys, or the GPU would take a subnormal for code 0.
        keys = keys_of_bits(column.view("int32"), xp)
        wrong = (keys != NO_VALUE) & (keys != codes.astype("float32").view("int32"))
        if wrong.any():
            row = int(wrong.argmax())
            raise UserError(
                f"{_place(data, row, feature)} is {backend.to_host(column)[row]}, but the feature "
                f"is categorical. Codes must be whole numbers from 0 to {CODE_LIMIT - 1}."
            )
        counts[feature] = int(codes.max()) + 1 if len(codes) else 1
    return counts


def _place(data: Dataset, row: int, feature: int) -> str:
    targets = data.targets
    given = targets.first_row + row if targets.input_rows is None else targets.input_rows[row]
    return f"{targets.source}: feature {data.schema.names[feature]!r} in row {given} (from 0)"
