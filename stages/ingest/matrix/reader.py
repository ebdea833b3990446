"""What every reader is: a stream of row batches that can be started again."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest.columns.targets import Extras, RowFacts
from stages.ingest.matrix.host import HostMatrix, select_columns, slice_rows
from stages.ingest.messages import Origin
from stages.ingest.params import DataParams, ReadingRules
from stages.ingest.sources.files import DataFile


@dataclass(frozen=True)
class ReadOptions:
    """What a reader is asked for. With a schema and no `rules`, the data is only to be scored."""

    params: DataParams
    schema: Schema | None = None
    rules: ReadingRules | None = None
    threads: int = 1
    room: float = math.inf
    """The most bytes of features to hold whole."""
    part: str | None = None
    """The split whose rows `data.split` or `data.time` picks."""
    shares_file: bool = False
    """Whether other splits come from the same files."""
    chosen: Mapping[str, np.ndarray] | None = None
    """By file, a mask of the rows that `data.filter` and the split keep."""
    columns: tuple[str, ...] = ()
    """Those of the whole table, which one of its files may lack."""
    date_orders: Mapping[str, Any] | None = None
    """The order of day and month. A first pass finds these three, for passes over single files."""


@dataclass(frozen=True)
class Batch:
    """Rows in input order, on the host. Labels are as written: classes are not yet numbered."""

    features: HostMatrix
    facts: RowFacts
    origin: Origin
    numbered_queries: bool = False
    """Whether the query ids were made from query sizes."""

    def __len__(self) -> int:
        return len(self.origin)


class Reader(ABC):
    """Iterating gives batches of at most `data.batch_rows` rows, with the schema's columns.

    Each iteration starts from the first row. Without a given schema, one is learned from the data.
    """

    may_be_sparse = False
    unstated_weight = np.nan
    """That of a row which gives none, among rows which do."""

    def __init__(self, files: list[DataFile], options: ReadOptions) -> None:
        params, schema = options.params, options.schema
        if schema is not None and params.missing_value not in (None, schema.missing_value):
            raise UserError(
                f"The model was not trained with data.missing_value={params.missing_value:g}. "
                "Leave it unset. For an XGBoost model, pipeline=import sets import.missing_value."
            )
        self.files, self.options, self.params = files, options, params
        self.threads = params.reading_threads(options.threads)
        self.extras = Extras.asked_by(options.rules)
        self.recoding: dict[int, np.ndarray] = {}
        """By categorical feature, the schema's code for each of the first pass's codes."""
        self.known_schema = schema
        self.warnings: dict[object, str] = {}
        """By subject, so that a later batch or pass does not repeat one."""
        self.numbered_queries = False
        """Whether query ids were made up by counting, and so mean nothing outside this data."""

    def warn(self, warnings: Mapping[Any, str] | Iterable[str]) -> None:
        """Keeps the first on each subject. One that has no subject is its own."""
        for subject in warnings:
            warning = warnings[subject] if isinstance(warnings, Mapping) else subject
            self.warnings.setdefault(subject, warning)

    @abstractmethod
    def scan(self) -> Iterator[Batch]:
        """One pass, at whose end the schema is known. Features start at `first_column`.

        A pass that learns the schema numbers categories as they come; see `recoding`.
        """

    @property
    def rereading(self) -> ReadOptions:
        """After a pass, how to read any one of the files as that pass did."""
        return self.options

    @property
    def first_column(self) -> int:
        return 0

    @property
    def schema(self) -> Schema:
        if self.known_schema is None:
            for _ in self.scan():
                pass
        assert self.known_schema is not None
        return self.known_schema

    def __iter__(self) -> Iterator[Batch]:
        schema = self.schema
        for batch in self.scan():
            features = select_columns(
                batch.features, self.first_column, len(schema.names), schema.absent == "zero"
            )
            for start in range(0, len(batch), self.params.batch_rows):
                rows = slice(start, min(start + self.params.batch_rows, len(batch)))
                facts, origin = batch.facts.map(itemgetter(rows)), batch.origin.take(rows)
                yield Batch(slice_rows(features, rows), facts, origin)
