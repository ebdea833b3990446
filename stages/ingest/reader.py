"""What every reader is: a stream of row batches that can be started again."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from pipelines.errors import UserError
from stages.ingest.matrix import HostMatrix, rounding_warning, select_columns, slice_rows
from stages.ingest.params import DataParams
from stages.ingest.targets import RowFacts
from stages.types import Schema


@dataclass(frozen=True)
class Origin:
    """Where a batch's rows came from."""

    source: str
    numbers: np.ndarray  # int64 (rows,)
    unit: str = "line"

    def __call__(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.numbers[row]}"


@dataclass(frozen=True)
class Batch:
    """Rows in input order, on the host. Labels are as written: classes are not yet numbered."""

    features: HostMatrix
    facts: RowFacts
    origin: Origin
    numbered_queries: bool = False
    """Whether the query ids were made from query sizes."""

    def __len__(self) -> int:
        return len(self.origin.numbers)


class Reader(ABC):
    """Iterating gives batches of at most `data.batch_rows` rows, with the schema's columns.

    Each iteration starts from the first row. Without a given schema, one is learned from the data.
    """

    may_be_sparse = False

    def __init__(self, params: DataParams, schema: Schema | None) -> None:
        if schema is not None and params.missing_value not in (None, schema.missing_value):
            raise UserError(
                f"The model was not trained with data.missing_value={params.missing_value:g}. "
                "Leave it unset. For an XGBoost model, pipeline=import sets import.missing_value."
            )
        self.params = params
        self.missing_value = params.missing_value if schema is None else schema.missing_value
        self.known_schema = schema
        self.warnings: dict[object, str] = {}
        """By subject, so that a later batch or pass does not repeat one."""
        self.numbered_queries = False
        """Whether query ids were made up by counting, and so mean nothing outside this data."""

    @abstractmethod
    def scan(self) -> Iterator[Batch]:
        """One pass, at whose end the schema is known. Features start at `first_column`."""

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
                origin = replace(batch.origin, numbers=batch.origin.numbers[rows])
                yield Batch(slice_rows(features, rows), batch.facts.map(itemgetter(rows)), origin)

    def warn_of_rounding(self, column: str, value: float, place: str) -> None:
        self.warnings.setdefault(("rounding", column), rounding_warning(column, value, place))
