"""The reading stages under a memory limit: features that would take too much stay in files."""

from dataclasses import dataclass, field

from stages.core.backend import Backend
from stages.ingest.memory import MemoryParams
from stages.ingest.params import DataParams
from stages.ingest.read import stages_taking

# Of the device's limit. What is left holds the training data's pages and its rows' state.
SHARES = {"train": 0.4, "valid": 0.15, "test": 0.1}


@dataclass(frozen=True)
class LimitedDataParams(DataParams):
    memory: MemoryParams = field(default_factory=MemoryParams)

    @property
    def limits(self) -> MemoryParams:
        return self.memory

    def room(self, part: str, backend: Backend) -> int:
        share = int(SHARES[part] * self.memory.device_bytes(backend))
        return min(share, self.memory.host_bytes())


read_train, read_valid, read_test = stages_taking(LimitedDataParams)
