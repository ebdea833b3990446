"""The values that travel between stages.

`Array` fields are on the run's device and C-contiguous; `np.ndarray` fields are on the host.
"Outputs" is the number of trees a round: 1, or the number of classes or quantiles.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from stages.core.backend.source import struct_dtype
from stages.core.content import MAY_STREAM, digest
from stages.core.stage import Array, Bound, Tap

TILE_WIDTH = 32
MISSING_BYTE = 255
COLUMN_ALIGNMENT = 128
NODE = struct_dtype("stages/core/node.cuh", "Node")

LabelKind: TypeAlias = Literal["numbers", "grades", "gains", "binary", "classes"]
"""What an objective learns from. Grades are 0 or more; gains are grades that obey ndcg_exp_gain."""

RelativeForm: TypeAlias = Literal["z", "minmax", "rank"]


@dataclass(frozen=True)
class Schema:
    """What a model must remember in order to read later files as it read the training data."""

    names: tuple[str, ...]
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """By categorical feature, the text of each code."""
    index_base: int | None = None
    """The LibSVM index of the first feature."""
    absent: str = "zero"
    dates: tuple[int, ...] = ()
    """The features that hold dates, as days since 1970."""
    classes: tuple[str, ...] = ()
    """The text of each class, where the labels were not the class numbers themselves."""
    roles: dict[str, str] = field(default_factory=dict)
    """A table's columns that are not features, under `label`, `query`, `doc` and so on."""
    headerless: tuple[str, ...] = ()
    """Every column of a table that had no header, in order."""
    missing: tuple[str, ...] | None = None
    """The words that marked a missing cell, if not the usual ones."""
    missing_value: float | None = None
    """A number that marks a missing value in any feature."""
    date_orders: dict[str, str] | None = None
    """By the key of a column's name, whether "day" or "month" came first in its dates."""
    durations: tuple[int, ...] | None = None
    """The features that hold durations, as days. None where that was not recorded."""
    offsets: dict[int, float] | None = None
    """By feature, what is subtracted before rounding to float32, which would merge its values."""
    double_thresholds: tuple[tuple[float, float, float], ...] | None = None
    """For a model whose own library compares float64: sorted rows of a feature, a threshold
    there, and the float32 threshold that stands for it in the trees. Readers round by them."""


@dataclass(frozen=True, order=True)
class RelativeFeature:
    """A numeric feature, set against its values in the other rows of the query.

    Missing values stay missing, and count for nothing. `z` is the distance from the mean over the
    standard deviation, with n as the divisor, or 0 if all are equal. `minmax` runs from 0 for the
    least to 1 for the greatest, or is 0.5. `rank` is the number of lesser values less the
    number of greater ones. All three rise with the value.
    """

    feature: int
    form: RelativeForm

    @staticmethod
    def sources(plain: int, relative: Iterable["RelativeFeature"] | None) -> np.ndarray:
        """int64: the feature from which each is made, of so many plain ones and then these."""
        return np.array([*range(plain), *(each.feature for each in relative or ())], np.int64)

    def name_in(self, schema: Schema) -> str:
        return f"{self.form}({schema.names[self.feature]})"


@dataclass(frozen=True)
class SparseRows:
    """Compressed rows, each in ascending feature order. A stored NaN is missing."""

    starts: Array  # int64 (rows + 1,)
    features: Array  # int32 (entries,)
    values: Array  # float32 (entries,)
    shape: tuple[int, int]
    absent_is_zero: bool


@dataclass(frozen=True)
class BatchedRows:
    """Features that are read a batch at a time, and never held whole."""

    shape: tuple[int, int]
    read: Callable[[], Iterable[tuple[slice | np.ndarray, Array | SparseRows]]] = field(
        compare=False
    )
    """Starts a pass, which gives every row once, in any order. An item is the rows' places in
    grouped order and their features, on the host or the device."""
    fingerprint: str
    """Stands for the content in digests, so it must change whenever the features do."""
    sparse: bool = False
    """Whether the whole would be `SparseRows`. Single batches may take either form."""
    entries: int = 0
    """About how many cells the whole would store, if it is sparse."""
    folder: str | None = None
    """Where a temporary copy goes, if not in the system's folder for them."""

    def content_digest(self) -> str:
        return digest((self.shape, self.fingerprint, self.sparse))


@dataclass(frozen=True)
class Judgments:
    """The labels of each query's relevant documents, best first, be they among its rows or not."""

    starts: np.ndarray  # int64 (queries + 1,)
    labels: np.ndarray  # float32 (documents,)

    @property
    def queries(self) -> np.ndarray:
        """int64 (documents,): the query of each label."""
        return np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))


@dataclass(frozen=True)
class Queries:
    starts: np.ndarray  # int64 (queries + 1,)
    ids: np.ndarray | None = None  # int64 or str (queries,)
    weights: np.ndarray | None = None  # float32 (queries,)
    segments: dict[str, np.ndarray] | None = None  # by column, str (queries,)
    units: dict[str, np.ndarray] | None = None
    """By column, uint64 (queries,): a hash that is equal for queries that are not independent."""
    judgments: Judgments | None = None
    """From `data.qrels`."""
    are_whole: bool = field(default=True, compare=False)
    """False for a fold of one list, which has only some of its rows."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    def only(self, chosen: np.ndarray) -> "Queries":
        """Those that a bool for each query marks, with their rows numbered from 0."""

        def kept(starts: np.ndarray) -> np.ndarray:
            return np.append(0, np.diff(starts)[chosen].cumsum())

        known = self.judgments
        return Queries(
            kept(self.starts),
            None if self.ids is None else self.ids[chosen],
            None if self.weights is None else self.weights[chosen],
            self.segments and {name: each[chosen] for name, each in self.segments.items()},
            self.units and {name: each[chosen] for name, each in self.units.items()},
            known and Judgments(kept(known.starts), known.labels[chosen[known.queries]]),
        )


@dataclass(frozen=True)
class Targets:
    """All that is known of the rows but their features. Rows of a query are adjacent."""

    rows: int
    labels: Array | None  # float32 (rows,)
    queries: Queries | None = None
    weights: Array | None = None  # float32 (rows,)
    positions: Array | None = None  # int32 (rows,), where each row was shown, from 0
    base_margin: Array | None = None  # float32 (outputs, rows)
    input_rows: np.ndarray | None = None  # int64 (rows,); None if grouping moved no row
    source: str = field(default="the data", compare=False)
    """How messages name this data."""
    first_row: int = 0
    first_query: int = 0
    """Where these rows and queries start in the whole set; random draws count from there."""
    doc_ids: np.ndarray | None = None  # str (rows,), in input order
    baseline: np.ndarray | None = None  # float64 (rows,): the current ranker's scores
    propensities: Array | None = None  # float32 (rows,): the chance that each row was looked at
    judged: np.ndarray | None = None  # bool (rows,): whether `data.qrels` has the row
    outcomes: dict[str, np.ndarray] | None = None  # by guardrail's column, float64 (rows,)


@dataclass(frozen=True)
class Dataset:
    features: Array | SparseRows | BatchedRows = field(metadata=MAY_STREAM)
    """float32 (rows, features), NaN where missing."""
    targets: Targets
    schema: Schema
    warnings: tuple[str, ...] = field(default=(), compare=False)
    """What the reader noticed, for the data summary."""

    @property
    def is_sparse(self) -> bool:
        source = self.features
        return source.sparse if isinstance(source, BatchedRows) else isinstance(source, SparseRows)


@dataclass(frozen=True)
class Cuts:
    """Bin b of feature f holds `values[ptrs[f] + b - 1] <= x < values[ptrs[f] + b]`."""

    values: np.ndarray  # float32 (bins,)
    ptrs: np.ndarray  # int64 (features + 1,)
    min_values: np.ndarray  # float32 (features,)
    categorical: np.ndarray  # bool (features,); a categorical feature's bin is its code
    relative: tuple[RelativeFeature, ...] | None = None
    """What the last features are, if they are not the data's own."""

    @property
    def plain_features(self) -> int:
        return len(self.min_values) - len(self.relative or ())

    @property
    def sources(self) -> np.ndarray:
        """int64 (features,): the data's feature from which each is made."""
        return RelativeFeature.sources(self.plain_features, self.relative)

    @property
    def folded(self) -> np.ndarray:
        """bool (features,): the categorical features whose codes do not fit a byte."""
        return self.categorical & (np.diff(self.ptrs) > MISSING_BYTE)


@dataclass(frozen=True)
class ByteTiles:
    """Each cell's bin within its feature, or `MISSING_BYTE`, which also fills the padding."""

    bins: Array  # uint8 (rows, features rounded up to TILE_WIDTH)


@dataclass(frozen=True)
class WideTiles:
    """As `ByteTiles`, where some feature has more bins. A missing cell has every bit set."""

    bins: Array  # uint8, or uint16 if a numeric feature needs it. Folded features are missing here
    folded: Array  # uint16 (folded features, rows rounded up to COLUMN_ALIGNMENT)


@dataclass(frozen=True)
class PackedRows:
    """Bit-packed ELLPACK: each row's symbols, ascending, then nulls. Read it with packed.cuh.

    Bin b of feature f is the symbol `ptrs[f] + f + b`. The b after the feature's last bin is a
    missing value, and the null symbol is `ptrs[features] + features`. A cell that falls in its
    feature's absent bin is never stored.
    """

    words: Array  # uint32; slot i starts at bit `i * symbol_bits`, and a spare word ends the array
    symbol_bits: int
    stride: int
    """The most symbols in a row, and the slots that each row takes unless there are `starts`."""
    absent_bins: np.ndarray  # int32 (features,): where a cell left out falls; -1 if it is missing
    starts: Array | None = None
    """int64 (rows + 1,): each row's first slot, where rows are too uneven to pad. Then no nulls."""


@dataclass(frozen=True)
class HostPages:
    """Byte tiles in host memory or mapped files, for streaming to the device."""

    pages: tuple[ByteTiles, ...]
    page_rows: int
    """The rows of every page but the last; a multiple of COLUMN_ALIGNMENT."""
    resident: int = 0
    """How many pages may stay on the device."""
    sample_rows: int = 0
    """How many of a tree's sampled rows may be gathered there too."""

    def content_digest(self) -> str:
        return digest(self.pages)


@dataclass(frozen=True)
class Paging:
    """How to make `HostPages`. It changes no cell."""

    page_rows: int = field(compare=False)
    resident: int = field(default=0, compare=False)
    on_disk: bool = field(default=False, compare=False)
    folder: str | None = field(default=None, compare=False)
    """Where a temporary file goes, if not in the system's folder for them."""
    sample_rows: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Pages:
    cells: ByteTiles | WideTiles | PackedRows | HostPages = field(metadata=MAY_STREAM)
    cuts: Cuts
    rows: int
    row_stride: int
    num_nonzero: int
    first_row: int = 0

    @property
    def features(self) -> int:
        return len(self.cuts.min_values)

    @property
    def is_dense(self) -> bool:
        return self.num_nonzero == self.rows * self.features


@dataclass(frozen=True)
class Task:
    """What a model's scores mean."""

    objective: str
    intercept: np.ndarray  # float32 (outputs,), as margins
    options: dict[str, bool | int | float | str | list[float]] = field(default_factory=dict)
    """The objective's settings that metrics and exports need, under XGBoost's names."""
    ranks: bool | None = field(default=None, compare=False)
    """True for a user's own objective that ranks. Ask `stages.objective.ranks_queries`."""

    @property
    def outputs(self) -> int:
        return len(self.intercept)


@dataclass(frozen=True)
class Scores:
    """The intercept plus each tree's leaf, added in float32 in tree order."""

    margins: Array  # float32 (outputs, rows)


@dataclass(frozen=True)
class Gradients:
    pairs: Array  # float32 (outputs, rows, 2): gradient, hessian
    max_delta_step: float | None = None
    """The objective's limit on a leaf's weight, for trees that have none of their own."""
    position_bias: Tap[list[list[float]]] | None = None
    """Under debiasing, what has been learnt so far: for clicks and for misses, by position."""


@dataclass(frozen=True)
class Sample:
    """The rows that a round's trees learn from. Rows with a negative hessian are left out too."""

    gradients: Gradients
    kept: Array | None = None  # uint8 (outputs, rows); None keeps every row


@dataclass(frozen=True)
class Columns:
    """The features that a round's trees may split on."""

    tree: Array | None = None  # int32 (outputs, chosen), ascending; None allows every feature
    at_level: Callable[[int, int, int, Array], Bound[Array]] | None = None
    """`at_level(output, depth, width, live)` binds the draw for one level of at most `width` nodes,
    of which `live` (int32 (1,)) exist. It gives a uint8 mask, (1 or width, features), that is valid
    until the next level's steps run. None allows the whole tree set."""


@dataclass(frozen=True)
class Tree:
    nodes: np.ndarray  # NODE (nodes,)
    categories: np.ndarray  # uint32 (words,), the bit sets that categorical nodes point into


@dataclass(frozen=True)
class Grown:
    """A round's trees, still on the device."""

    nodes: Array  # NODE (outputs, capacity)
    categories: Array  # uint32 (outputs, words)
    row_nodes: Array  # uint16 or uint32 (outputs, rows rounded up); see stages/growth/state.cuh
    trees: Tap[tuple[Tree, ...]]
    rules: Array | None = None
    """What growth reads its settings from; see `stages.growth.state.set_learning_rate`."""
    monotone: Array | None = None
    """int32 (features,): 1 where the score must rise with a feature and -1 where it must fall."""


@dataclass(frozen=True)
class Forest:
    """Tree t adds to output `t % outputs`. Node and category indices count within their tree."""

    nodes: np.ndarray  # NODE (nodes,)
    node_starts: np.ndarray  # int64 (trees + 1,)
    categories: np.ndarray  # uint32 (words,)
    category_starts: np.ndarray  # int64 (trees + 1,)

    def __len__(self) -> int:
        return len(self.node_starts) - 1


@dataclass(frozen=True)
class Model:
    forest: Forest
    task: Task
    schema: Schema
    best_round: int | None = None
    """With early stopping, the last round that predictions use, from 0."""
    relative: tuple[RelativeFeature, ...] | None = None
    """Further features, numbered after the schema's. With any, rows are scored query by query."""

    @property
    def rounds(self) -> int:
        """Counts those after the best one too."""
        return len(self.forest) // self.task.outputs


@dataclass(frozen=True)
class Evaluation:
    means: dict[str, float]
    by_query: dict[str, np.ndarray]  # float64 (queries,), for ranking metrics
    query_ids: np.ndarray | None = None
    query_weights: np.ndarray | None = None  # float32 (queries,)
    data_digest: str | None = None
    """A digest of the labels, queries and weights scored. Equal ones allow a paired test."""
    queries_without_relevant: int | None = None
    by_tie_rule: dict[str, float] | None = None
    """The first metric under each value of `evaluation.ties`, unless ties were averaged."""
    segments: dict[str, np.ndarray] | None = None  # by column, str (queries,)
    query_marks: np.ndarray | None = field(default=None, compare=False)  # uint64 (queries,)
    """Only in runs of release 0.1: a checksum of each query's scores and labels."""
    has_relevant: np.ndarray | None = None  # bool (queries,), as the first ranking metric sees it
    at_random: np.ndarray | None = None  # float64 (queries,): that metric for a random order
    units: dict[str, np.ndarray] | None = None  # as in `Queries`
