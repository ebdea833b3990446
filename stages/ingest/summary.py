"""What a person should know about the data before trusting a model trained on it."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np

from stages.core.backend import Backend
from stages.core.stage import Array
from stages.core.types import BatchedRows, Dataset, SparseRows, Targets
from stages.ingest.columns.targets import TEXT
from stages.ingest.messages import listed
from stages.ingest.params import ReadingRules

VERSION = 1
_PROFILE_THREADS = 1 << 18
_MOST_LABELS = 32
_MOST_LISTED = 100
_MOST_WARNINGS = 10
_FEW_ROWS = 20


@dataclass(frozen=True)
class SplitSummary:
    rows: int
    features: int
    queries: int | None
    query_sizes: dict[str, float] | None
    """min, median and max."""
    queries_without_relevant_rows: int | None
    label_counts: dict[str, int] | None
    """None where there are more than 32 distinct labels."""
    label_range: tuple[float, float] | None
    missing_share: float
    missing_shares: dict[str, float]
    """For the 100 features that are missing most often."""


@dataclass(frozen=True)
class DataSummary:
    splits: dict[str, SplitSummary]
    roles: dict[str, str]
    categorical: tuple[str, ...]
    constant_features: tuple[str, ...]
    """The first 100 that have one value throughout the training data, or none."""
    warnings: list[str] = field(default_factory=list, compare=False)
    text: str = field(default="", compare=False)
    """The summary and its warnings, as an indented block for the terminal."""


def summarise(
    train: Dataset,
    valid: Dataset | None = None,
    test: Dataset | None = None,
    *,
    backend: Backend,
    rules: ReadingRules | None = None,
) -> DataSummary:
    given = {"train": train, "valid": valid, "test": test}
    data = {name: part for name, part in given.items() if part is not None}
    profiles = {name: _profile(part, backend) for name, part in data.items()}
    splits = {name: _describe(part, profiles[name][0], backend) for name, part in data.items()}
    names = train.schema.names
    constant = [names[index] for index in np.flatnonzero(profiles["train"][1])]

    warnings: list[str] = []
    for part in data.values():
        warnings += part.warnings[:_MOST_WARNINGS]
        if (more := len(part.warnings) - _MOST_WARNINGS) > 0:
            warnings.append(f"{part.targets.source} has {more:,} more warnings like these.")
    if constant:
        warnings.append(
            f"{len(constant):,} feature(s) are constant or always missing in the training data, "
            f"and are never split on: {listed(constant)}."
        )
    warnings += _overlaps({name: part.targets for name, part in data.items()})
    warnings += _learning_obstacles(splits["train"], train.schema.classes, rules)
    warnings += [
        f"{part.targets.source} has base margins and the training data has none, so they replace "
        "the intercept that the trees were fitted to."
        for part in data.values()
        if part.targets.base_margin is not None and train.targets.base_margin is None
    ]
    lines = [line for name, split in splits.items() for line in _lines(name, split)]
    if roles := train.schema.roles:
        lines.append("columns " + ", ".join(f"{role}={name!r}" for role, name in roles.items()))
    if categorical := tuple(names[index] for index in train.schema.categories):
        lines.append(f"        categorical: {listed(categorical)}")
    lines += [f"Warning: {warning}" for warning in warnings]
    text = "".join(f"\n  {line}" for line in lines) + "\n"
    return DataSummary(splits, roles, categorical, tuple(constant[:_MOST_LISTED]), warnings, text)


def save_summary(summary: DataSummary, path: Path) -> None:
    content = {"version": VERSION, **asdict(summary)}
    del content["text"]
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _profile(data: Dataset, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's count of missing cells, and whether it is constant."""
    source, (rows, width) = data.features, data.features.shape
    low, high = np.full(width, np.inf, np.float32), np.full(width, -np.inf, np.float32)
    missing = np.zeros(width, np.int64)
    for _, cells in source.read() if isinstance(source, BatchedRows) else [(None, source)]:
        if isinstance(cells, SparseRows):
            _add_sparse(cells, low, high, missing, backend)
        else:
            _add_dense(backend.to_device(cells), low, high, missing, backend)
    return missing, (missing == rows) | ((low == high) & (missing == 0))


def _add_sparse(
    cells: SparseRows, low: np.ndarray, high: np.ndarray, missing: np.ndarray, backend: Backend
) -> None:
    rows, width = cells.shape
    columns, values = map(backend.to_host, (cells.features, cells.values))
    np.fmin.at(low, columns, values)
    np.fmax.at(high, columns, values)
    missing += np.bincount(columns[np.isnan(values)], minlength=width)
    absent = rows - np.bincount(columns, minlength=width)
    if cells.absent_is_zero:
        np.minimum(low, 0, out=low, where=absent > 0)
        np.maximum(high, 0, out=high, where=absent > 0)
    else:
        missing += absent


def _add_dense(
    cells: Array, low: np.ndarray, high: np.ndarray, missing: np.ndarray, backend: Backend
) -> None:
    """Sets `high` above `low` where a feature varies, and not to its highest value."""
    rows, width = cells.shape
    if not rows:
        return
    gaps, varies = backend.zeros(width, np.int64), backend.zeros(width, np.uint8)
    stripes = min(rows, max(1, _PROFILE_THREADS // width))
    grid = backend.cover(stripes * width, cost=rows // stripes)
    kernel = "stages.ingest.matrix.dense.profile_features"
    backend.run(kernel, grid, cells, rows, width, stripes, gaps, varies)
    first = backend.to_host(cells[0])
    missing += backend.to_host(gaps)
    np.fmin(low, first, out=low)
    np.fmax(high, np.where(backend.to_host(varies), np.inf, first), out=high)


def _describe(data: Dataset, missing: np.ndarray, backend: Backend) -> SplitSummary:
    targets, schema = data.targets, data.schema
    sizes = irrelevant = counts = extremes = None
    if targets.queries is not None:
        each = np.diff(targets.queries.starts)
        sizes = {"min": int(each.min()), "median": float(np.median(each)), "max": int(each.max())}
    if targets.labels is not None:
        labels = backend.to_host(targets.labels)
        values, numbers = np.unique(labels, return_counts=True)
        extremes = float(values[0]), float(values[-1])
        if len(values) <= _MOST_LABELS:
            counts = {
                schema.classes[int(value)] if schema.classes else str(value).removesuffix(".0"): n
                for value, n in zip(values, numbers.tolist(), strict=True)
            }
        if targets.queries is not None:
            irrelevant = int((np.maximum.reduceat(labels, targets.queries.starts[:-1]) <= 0).sum())
    worst = np.argsort(-missing, kind="stable")[:_MOST_LISTED]
    return SplitSummary(
        targets.rows,
        len(schema.names),
        None if targets.queries is None else len(targets.queries),
        sizes,
        irrelevant,
        counts,
        extremes,
        int(missing.sum()) / (targets.rows * len(schema.names)),
        {schema.names[f]: int(missing[f]) / targets.rows for f in worst if missing[f]},
    )


def _overlaps(targets: dict[str, Targets]) -> list[str]:
    ids = {
        name: part.queries.ids
        for name, part in targets.items()
        if part.queries is not None and part.queries.ids is not None
    }
    warnings = []
    for first, second in combinations(ids, 2):
        ours, theirs = ids[first], ids[second]
        if ours.dtype.kind != theirs.dtype.kind:
            ours, theirs = ours.astype(TEXT), theirs.astype(TEXT)
        if shared := np.intersect1d(ours, theirs, assume_unique=True).tolist():
            warnings.append(
                f"{len(shared):,} of the {len(theirs):,} {second} queries are also in the {first} "
                f"data ({listed(shared, 4)}). If they are the same queries, the {second} metrics "
                "overstate the model; split the data by query."
            )
    return warnings


def _learning_obstacles(
    train: SplitSummary, classes: tuple[str, ...], rules: ReadingRules | None
) -> Iterator[str]:
    if train.rows < _FEW_ROWS:
        yield (
            f"With only {train.rows} training rows, no tree may be able to split. "
            "Set tree.min_child_weight=0, or add rows."
        )
    if train.label_counts is not None and len(train.label_counts) == 1:
        yield "Every training row has the same label, so there is nothing to learn."
    if rules is None or train.label_range is None:
        return
    if rules.ranks and train.queries == train.rows:
        yield "Every training query has one row, so there is nothing to rank. Check data.query."
    if (
        rules.num_class
        and (found := len(classes) or int(train.label_range[1]) + 1) < rules.num_class
    ):
        yield (
            f"The training labels have {found} classes, but objective.num_class is "
            f"{rules.num_class}, so the other outputs stand for no class seen. "
            f"Set objective.num_class={found}."
        )


def _lines(name: str, split: SplitSummary) -> list[str]:
    size = f"{split.rows:,} rows, {split.features:,} features, {split.missing_share:.1%} missing"
    details = []
    if (sizes := split.query_sizes) is not None:
        size += (
            f"; {split.queries:,} queries of {sizes['min']:,} to {sizes['max']:,} rows "
            f"(median {sizes['median']:,g})"
        )
    if split.label_counts is not None:
        counts = ", ".join(f"{label}: {count:,}" for label, count in split.label_counts.items())
        details.append(f"labels {counts}")
    elif split.label_range is not None:
        details.append("labels from {:g} to {:g}".format(*split.label_range))
    if split.queries_without_relevant_rows:
        details.append(f"{split.queries_without_relevant_rows:,} queries have no label above 0")
    return [f"{name:<7} {size}", *([f"{'':<7} {'; '.join(details)}"] if details else [])]
