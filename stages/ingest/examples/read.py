"""Reading stages that give an example's data, unless the config names files of its own."""

from dataclasses import dataclass
from typing import Literal

from stages.core.backend import Backend
from stages.core.types import Dataset, Schema
from stages.ingest import limited
from stages.ingest.examples.clicks import simulated_clicks
from stages.ingest.examples.tables import diabetes, digits
from stages.ingest.params import ReadingRules

_EXAMPLES = {"diabetes": diabetes, "digits": digits, "clicks": simulated_clicks}


@dataclass(frozen=True)
class ExampleParams(limited.LimitedDataParams):
    example: Literal["diabetes", "digits", "clicks"] = "diabetes"

    @property
    def names_files(self) -> bool:
        return self.train is not None or self.dir is not None


def read_train(
    params: ExampleParams, backend: Backend, rules: ReadingRules | None = None
) -> Dataset:
    if params.names_files:
        return limited.read_train(params, backend, rules)
    params.refuse_for("the example's data")
    return _EXAMPLES[params.example]("train", backend)


def read_valid(
    schema: Schema, params: ExampleParams, backend: Backend, rules: ReadingRules | None = None
) -> Dataset | None:
    if params.names_files:
        return limited.read_valid(schema, params, backend, rules)
    return _EXAMPLES[params.example]("valid", backend)


def read_test(
    schema: Schema, params: ExampleParams, backend: Backend, rules: ReadingRules | None = None
) -> Dataset | None:
    if params.names_files:
        return limited.read_test(schema, params, backend, rules)
    return _EXAMPLES[params.example]("test", backend)
