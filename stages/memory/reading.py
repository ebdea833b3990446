"""The reading stages under a memory limit: features that would take too much stay in files."""

from dataclasses import dataclass, field, replace

from stages import ingest
from stages.backend import Backend
from stages.ingest import DataParams, LabelRules
from stages.memory.params import MemoryParams
from stages.types import BatchedRows, Dataset, Schema

# Of the device's limit. What is left holds the training data's pages and its rows' state.
_SHARES = {"train": 0.4, "valid": 0.15, "test": 0.1}


@dataclass(frozen=True)
class LimitedDataParams(DataParams):
    memory: MemoryParams = field(default_factory=MemoryParams)

    def room(self, part: str, backend: Backend) -> int:
        """The most bytes of the part's features to hold whole."""
        share = int(_SHARES[part] * self.memory.device_bytes(backend))
        return min(share, self.memory.host_bytes())


def read_train(
    params: LimitedDataParams, backend: Backend, rules: LabelRules | None = None
) -> Dataset:
    return ingest.read_train(params, backend, rules, params.room("train", backend))


def read_valid(
    schema: Schema, params: LimitedDataParams, backend: Backend, rules: LabelRules | None = None
) -> Dataset | None:
    data = ingest.read_valid(schema, params, backend, rules, params.room("valid", backend))
    if data is None or not isinstance(data.features, BatchedRows):
        return data
    return replace(data, features=replace(data.features, folder=params.memory.folder))


def read_test(
    schema: Schema, params: LimitedDataParams, backend: Backend, rules: LabelRules | None = None
) -> Dataset | None:
    return ingest.read_test(schema, params, backend, rules, params.room("test", backend))
