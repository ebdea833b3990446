"""The `data.*` settings, what the objective asks of labels, and the readers' limits."""

import math
import time
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from pathlib import Path

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.types import LabelKind
from stages.ingest.files import FORMATS, Location, find_files, input_files
from stages.ingest.memory import MemoryParams

PARTS = ("train", "valid", "test")
LOG_ROLES = ("baseline", "propensity", "split", "time")
ROLES = ("label", "query", "doc", "weight", "query_weight", "position", "base_margin", *LOG_ROLES)
MAX_FEATURES = 2_000_000
MAX_CATEGORIES = 65_000
# Of a batch on its way: as decoded, as float64, as float32 and as set aside.
_BYTES_A_CELL = 24
MAX_IDS = 16_000_000
"""The most categories of a table's column, under target statistics. Codes are float32."""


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
        if self.dir is not None and self.train is not None:
            raise UserError("Set data.dir or data.train, not both.")
        if self.single_query and self.query is not None:
            raise UserError("Set data.single_query or data.query, not both.")
        if self.qrels is not None and self.propensity is not None:
            raise UserError("data.propensity is for clicks, and data.qrels has judgments. Set one.")
        for key in (*PARTS, "features"):
            if getattr(self, key) in ((), []):
                raise UserError(f"data.{key} is an empty list. Fill it, or set it to null.")
        self._check_fractions()
        self._check_splitter()
        check_marker("data.missing_value", self.missing_value)

    def input_files(self) -> list[Path]:
        """The files that count in a cache key."""
        settings = dict.fromkeys(map(self.setting_of, PARTS))
        judgments = [] if self.qrels is None else find_files(self.qrels, "data.qrels", self)
        data = [file for part in settings for file in input_files(part, self)]
        return data + [file.path for file in judgments]

    @property
    def made_at(self) -> float:
        """A run makes all its settings before it reads, so objects fetched since are its own."""
        return vars(self)["_made_at"]

    def refuse_for(self, data: str) -> None:
        """Refuses any setting that would be lost on data that comes from no file."""
        for key in fields(DataParams):
            if key.name != "batch_rows" and getattr(self, key.name) != key.default:
                raise UserError(f"data.{key.name} has no effect on {data}. Set data.train.")

    def setting_of(self, part: str) -> str:
        """The setting that names a part's files: its own, or train's if it is split off those."""
        if part == "train" or getattr(self, part) is not None or self.train is None:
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

    def _check_splitter(self) -> None:
        if self.split is not None and self.time is not None:
            raise UserError("Set data.split or data.time, not both.")
        if (self.time is None) != (self.valid_from is None and self.test_from is None):
            raise UserError("Set data.time together with data.valid_from, data.test_from or both.")
        for part in PARTS[1:]:
            if getattr(self, f"{part}_from") is not None and getattr(self, f"{part}_fraction"):
                raise UserError(f"Set data.{part}_from or data.{part}_fraction, not both.")

    def _check_fractions(self) -> None:
        valid, test = self.valid_fraction, self.test_fraction
        if not (valid >= 0 and test >= 0 and valid + test < 1):
            raise UserError(
                "data.valid_fraction and data.test_fraction must be 0 or more and add up to "
                f"less than 1, not {valid} and {test}."
            )
        for part, fraction in ("valid", valid), ("test", test):
            if fraction and getattr(self, part) is not None:
                raise UserError(f"Set data.{part} or data.{part}_fraction, not both.")
            if fraction and self.train is None:
                raise UserError(f"data.{part}_fraction splits data.train, which is not set.")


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
