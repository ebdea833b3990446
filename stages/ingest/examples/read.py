"""Reading stages that give an example's data, unless the config names files of its own."""

from dataclasses import dataclass
from typing import Literal

from stages.core.backend import Backend
from stages.core.types import Dataset
from stages.ingest.examples.clicks import simulated_clicks
from stages.ingest.examples.tables import diabetes, digits
from stages.ingest.limited import LimitedDataParams
from stages.ingest.read import stages_taking

_EXAMPLES = {"diabetes": diabetes, "digits": digits, "clicks": simulated_clicks}


@dataclass(frozen=True)
class ExampleParams(LimitedDataParams):
    example: Literal["diabetes", "digits", "clicks"] = "diabetes"

    def embedded(self, part: str, backend: Backend) -> Dataset:
        self.refuse_for("the example's data")
        return _EXAMPLES[self.example](part, backend)


read_train, read_valid, read_test = stages_taking(ExampleParams)
