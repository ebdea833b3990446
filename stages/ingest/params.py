"""The `data.*` settings, what the objective asks of labels, and the readers' limits."""

from dataclasses import dataclass
from pathlib import Path

from pipelines.errors import UserError

FORMATS = ("auto", "libsvm", "csv", "parquet", "arrow", "jsonl", "npz")
ROLES = ("label", "query", "doc", "weight", "query_weight", "position", "base_margin")
MAX_FEATURES = 2_000_000
MAX_CATEGORIES = 65_000
MAX_LINE_BYTES = 64 << 20


@dataclass(frozen=True)
class DataParams:
    """docs/data.md describes each setting."""

    train: str | None = None
    valid: str | None = None
    test: str | None = None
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

    def __post_init__(self) -> None:
        self._choose("format", *FORMATS)
        self._choose("absent", "zero", "missing")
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
        self._check_fractions()
        check_marker("data.missing_value", self.missing_value)

    def input_files(self) -> list[Path]:
        """The files that count in a cache key."""
        from stages.ingest.files import input_files

        return [file for part in ("train", "valid", "test") for file in input_files(part, self)]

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
class LabelRules:
    """The objective's settings that decide which labels are valid."""

    objective: str = "rank:ndcg"
    ndcg_exp_gain: bool = True
    num_class: int | None = None
    metrics_need_queries: bool = False

    @property
    def ranks(self) -> bool:
        return self.objective.startswith("rank:")

    @property
    def classifies(self) -> bool:
        return self.objective.startswith(("binary:", "multi:"))
