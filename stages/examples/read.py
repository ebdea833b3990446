"""Reading stages that give an example's data, unless the config names files of its own."""

from dataclasses import dataclass
from typing import Literal

from pipelines.errors import UserError
from stages import memory
from stages.backend import Backend
from stages.examples.clicks import simulated_clicks
from stages.examples.tables import diabetes, digits
from stages.ingest import DataParams, LabelRules
from stages.types import Dataset, Schema

_EXAMPLES = {"diabetes": diabetes, "digits": digits, "clicks": simulated_clicks}


@dataclass(frozen=True)
class ExampleParams(memory.LimitedDataParams):
    example: Literal["diabetes", "digits", "clicks"] = "diabetes"

    @property
    def names_files(self) -> bool:
        return self.train is not None or self.dir is not None


def read_train(params: ExampleParams, backend: Backend, rules: LabelRules | None = None) -> Dataset:
    if params.names_files:
        return memory.read_train(params, backend, rules)
    for key, default in vars(DataParams(batch_rows=params.batch_rows)).items():
        if getattr(params, key) != default:
            raise UserError(f"data.{key} has no effect on the example's data. Set data.train.")
    return _EXAMPLES[params.example]("train", backend)


def read_valid(
    schema: Schema, params: ExampleParams, backend: Backend, rules: LabelRules | None = None
) -> Dataset | None:
    if params.names_files:
        return memory.read_valid(schema, params, backend, rules)
    return _EXAMPLES[params.example]("valid", backend)


def read_test(
    schema: Schema, params: ExampleParams, backend: Backend, rules: LabelRules | None = None
) -> Dataset | None:
    if params.names_files:
        return memory.read_test(schema, params, backend, rules)
    return _EXAMPLES[params.example]("test", backend)
