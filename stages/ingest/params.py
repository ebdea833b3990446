"""The `data.*` settings, what the objective asks of labels, and the readers' limits."""

import math
import time
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import Dataset, LabelKind
from stages.ingest.memory import MemoryParams
from stages.ingest.sources.files import (
    DECOMPRESSORS,
    SIDE_SUFFIXES,
    DataFile,
    Location,
    find_files,
    find_lake,
)

FORMATS = ("auto", "libsvm", "csv", "parquet", "arrow", "jsonl", "npz")
QUERY = "data.sql"
"""As a location: the result of that query."""
PARTS = ("train", "valid", "test")
LOG_ROLES = ("baseline", "propensity", "split", "time")
ROLES = ("label", "query", "doc", "weight", "query_weight", "position", "base_margin", *LOG_ROLES)
MAX_FEATURES = 2_000_000
MAX_CATEGORIES = 65_000
FLOAT32_MAX = (2 - 2**-23) * 2.0**127
# Of a batch on its way: as decoded, as float64, as float32 and as set aside.
_BYTES_A_CELL = 24
MAX_IDS = 16_000_000
"""The most categories of a table's column, under target statistics. Codes are float32."""
_HARMLESS = ("batch_rows", "categorical_ids", "offsets", "literal_text")
_EXCLUSIVE = (
    *(("dir", "train"), ("sql", "train"), ("sql", "dir")),
    *(("single_query", "query"), ("split", "time")),
    *((key, f"{part}_fraction") for part in PARTS[1:] for key in (part, f"{part}_from")),
)


@dataclass(frozen=True)
class DataParams:
    """docs/data.md describes each setting."""

    train: Location | None = None
    valid: Location | None = None
    test: Location | None = None
    dir: str | None = None
    format: str = "auto"
    label: int | str | None = None
    query: int | str | None = None
    doc: int | str | None = None
    weight: int | str | None = None
    query_weight: int | str | None = None
    position: int | str | None = None
    ignore: tuple[int | str, ...] = ()
    categorical: tuple[int | str, ...] = ()
    single_query: bool = False
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    quote: str | None = '"'
    missing: tuple[int | float | str, ...] | None = None
    encoding: str = "utf-8"
    batch_rows: int = 65_536
    absent: str = "zero"
    index_base: int | None = None
    valid_fraction: float = 0.0
    test_fraction: float = 0.0
    split_seed: int = 0
    base_margin: int | str | None = None
    missing_value: float | None = None
    _: KW_ONLY
    features: tuple[int | str, ...] | None = None
    filter: str | None = None
    split: int | str | None = None
    time: int | str | None = None
    valid_from: int | float | str | None = None
    test_from: int | float | str | None = None
    baseline: int | str | None = None
    propensity: int | str | None = None
    split_by: str = "id"
    qrels: str | None = None
    tables: dict[str, Location] | None = None
    sql: str | None = None
    categorical_ids: bool = False
    """Whether a column of whole numbers that is named as an id holds categories."""
    offsets: bool = True
    literal_text: bool = False

    def __post_init__(self) -> None:
        vars(self)["_made_at"] = time.monotonic()
        self._choose("format", *FORMATS)
        self._choose("absent", "zero", "missing")
        self._choose("split_by", "id", "shuffle")
        self._choose("index_base", 0, 1, None)
        self._choose("decimal", "point", "comma", ".", ",", None)
        self._choose("quote", '"', "'", None)
        if self.batch_rows < 1:
            raise UserError(f"data.batch_rows must be at least 1, not {self.batch_rows}.")
        if self.delimiter is not None and (
            len(self.delimiter.encode()) != 1 or self.delimiter in ("\n", "\r", self.quote)
        ):
            raise UserError(
                f"data.separator must be one ASCII character, tab or space, not {self.separator!r}."
            )
        try:
            "\n".encode(self.encoding)
        except LookupError:
            raise UserError(
                f"data.encoding={self.encoding} is not a text encoding. "
                "Try utf-8, utf-16 or cp1252."
            ) from None
        for first, second in _EXCLUSIVE:
            if all(getattr(self, key) != getattr(DataParams, key) for key in (first, second)):
                raise UserError(f"Set data.{first} or data.{second}, not both.")
        if bool(self.tables) != (self.sql is not None):
            raise UserError("Set data.sql together with data.tables, which names its tables.")
        if self.qrels is not None and self.propensity is not None:
            raise UserError("data.propensity is for clicks, and data.qrels has judgments. Set one.")
        for key in (*PARTS, "features"):
            if getattr(self, key) in ((), []):
                raise UserError(f"data.{key} is an empty list. Fill it, or unset it.")
        self._check_splits()
        check_marker("data.missing_value", self.missing_value)

    def input_files(self) -> list[Path]:
        """The files that count in a cache key."""
        settings = dict.fromkeys(map(self.setting_of, PARTS))
        judgments = find_files(self.qrels, "data.qrels", self.made_at) if self.qrels else []
        data = [file for part in settings for file in input_files(part, self)]
        return data + [file.path for file in judgments]

    def table_files(self) -> dict[str, list[DataFile]]:
        return {
            name: find_files(location, f"data.tables.{name}", self.made_at)
            for name, location in (self.tables or {}).items()
        }

    def pinned_data(self) -> dict[str, Any]:
        """The settings that name a Delta or Iceberg table, with the version that is read now."""

        def pinned(key: str, location: Any) -> Any:
            if isinstance(location, dict):
                return {name: pinned(f"{key}.{name}", own) for name, own in location.items()}
            if isinstance(location, tuple):
                return tuple(pinned(key, entry) for entry in location)
            return location and str(find_lake(location, key, self.made_at) or location)

        named = {key: getattr(self, key) for key in (*PARTS, "tables")}
        return {
            key: new for key, old in named.items() if (new := pinned(f"data.{key}", old)) != old
        }

    def location_of(self, part: str) -> Location | None:
        """Where train, valid or test is: in its setting, `data.train`, the query or `data.dir`."""
        part = self.setting_of(part)
        if part == "train" and self.sql is not None:
            return QUERY
        if getattr(self, part) is not None or self.dir is None:
            return getattr(self, part)
        for name in ("vali", "valid") if part == "valid" else (part,):
            for suffix in ("", *DECOMPRESSORS):
                if (path := Path(self.dir, f"{name}.txt{suffix}").expanduser()).is_file():
                    return str(path)
        if part == "train":
            raise UserError(
                f"data.dir: there is no train.txt in {self.dir}. "
                "Name one fold, such as MSLR-WEB10K/Fold1."
            )
        return None

    @property
    def names_training_data(self) -> bool:
        return (self.train, self.sql, self.dir) != (None, None, None)

    def embedded(self, part: str, backend: Backend) -> Dataset | None:
        """For a subclass with data of its own, to be used where no file is named."""
        return None

    @property
    def made_at(self) -> float:
        """A run makes all its settings before it reads, so objects fetched since are its own."""
        return vars(self)["_made_at"]

    def refuse_for(self, data: str) -> None:
        """Refuses any setting that would be lost on data that comes from no file."""
        for key in fields(DataParams):
            if key.name not in _HARMLESS and getattr(self, key.name) != key.default:
                raise UserError(f"data.{key.name} has no effect on {data}. Set data.train.")

    def setting_of(self, part: str) -> str:
        """The setting that names a part's files: its own, or train's if it is split off those."""
        if part == "train" or getattr(self, part) is not None or not (self.train or self.sql):
            return part
        by_column = self.split is not None or getattr(self, f"{part}_from") is not None
        return "train" if by_column or getattr(self, f"{part}_fraction") else part

    @property
    def splitter(self) -> str | None:
        """The role of the column that gives each row's split."""
        return "split" if self.split is not None else None if self.time is None else "time"

    @property
    def limits(self) -> MemoryParams:
        return MemoryParams()

    @cached_property
    def batch_cells(self) -> int:
        """The most cells in a table's batch. Larger ones spend less time in Python."""
        return min(max(self.limits.reading_bytes() // (8 * _BYTES_A_CELL), 1 << 21), 1 << 23)

    def rows_of_batch(self, width: int) -> int:
        return max(1, min(self.batch_rows, self.batch_cells // max(width, 1)))

    def reading_threads(self, most: int) -> int:
        return max(1, min(most, self.limits.reading_bytes() // (_BYTES_A_CELL * self.batch_cells)))

    def room(self, part: str, backend: Backend) -> float:
        """The most bytes of the part's features to hold whole."""
        return math.inf

    @property
    def delimiter(self) -> str | None:
        spelt_out = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
        return None if self.separator is None else spelt_out.get(self.separator, self.separator)

    @property
    def decimal_mark(self) -> str | None:
        return {"point": ".", "comma": ","}.get(self.decimal or "", self.decimal)

    @property
    def block_bytes(self) -> int:
        """The most text that is parsed at a time."""
        return min(32 * self.batch_rows, 2 << 20)

    def _choose(self, key: str, *choices: object) -> None:
        if (value := getattr(self, key)) not in choices:
            listed = ", ".join("null" if choice is None else repr(choice) for choice in choices)
            raise UserError(f"data.{key} must be one of {listed}, not {value!r}.")

    def _check_splits(self) -> None:
        if (self.time is None) != (self.valid_from is None and self.test_from is None):
            raise UserError("Set data.time together with data.valid_from, data.test_from or both.")
        valid, test = self.valid_fraction, self.test_fraction
        if not (valid >= 0 and test >= 0 and valid + test < 1):
            raise UserError(
                "data.valid_fraction and data.test_fraction must be 0 or more and add up to "
                f"less than 1, not {valid} and {test}."
            )
        if (valid or test) and self.train is None and self.sql is None:
            part = "valid" if valid else "test"
            raise UserError(f"data.{part}_fraction splits data.train, which is not set.")


def input_files(part: str, params: DataParams) -> list[Path]:
    """Every file whose content decides what is read for train, valid or test."""
    location = params.location_of(part)
    if location == QUERY and params.sql is not None:
        files = [file for own in params.table_files().values() for file in own]
    else:
        key = f"data.{params.setting_of(part)}"
        files = [] if location is None else find_files(location, key, params.made_at)
    sides = [file.beside(suffix) for file in files for suffix in SIDE_SUFFIXES]
    return [file.path for file in (*files, *sides) if file is not None]


def check_marker(key: str, marker: float | None) -> None:
    if marker != marker:
        raise UserError(f"NaN always marks a missing value. Leave {key} unset.")


@dataclass(frozen=True)
class ReadingRules:
    """What the readers check of labels and queries. `stages.objective.label_rules` makes them."""

    objective: str = "rank:ndcg"
    ndcg_exp_gain: bool = True
    num_class: int | None = None
    metrics_need_queries: bool = False
    labels: LabelKind = field(default="numbers", compare=False)
    ranks: bool = field(default=False, compare=False)
    """These two follow from the objective, so digests leave them out."""
    segments: tuple[str, ...] | None = None
    units: tuple[str, ...] | None = None
    outcomes: tuple[str, ...] | None = None
    """The columns of `evaluation.segments`, `evaluation.units` and `compare.guardrails`."""

    @property
    def graded(self) -> bool:
        return self.labels in ("grades", "gains")

    @property
    def classifies(self) -> bool:
        return self.labels in ("binary", "classes")
