"""The stage that reads the model of an earlier run."""

from dataclasses import dataclass

from stages.core.stage import RunFolder
from stages.core.types import Model
from stages.model.file import read_model


@dataclass(frozen=True)
class ModelParams:
    model: RunFolder


def stored_model(params: ModelParams) -> Model:
    """The model that the `model` key names: a run, or a file of any library that we read."""
    return read_model(params.model)
