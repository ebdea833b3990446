"""The stage that reads the model of an earlier run."""

from dataclasses import dataclass

from pipelines.stage import RunFolder
from stages.model.file import read_model
from stages.types import Model


@dataclass(frozen=True)
class ModelParams:
    model: RunFolder


def stored_model(params: ModelParams) -> Model:
    return read_model(params.model)
