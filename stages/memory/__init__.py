"""How much memory a run needs, and whether its data is held or streamed."""

from stages.memory.params import MemoryParams
from stages.memory.planning import MemoryPlan, PlanParams, paging_of, plan_memory
from stages.memory.reading import LimitedDataParams, read_test, read_train, read_valid

__all__ = [
    "LimitedDataParams",
    "MemoryParams",
    "MemoryPlan",
    "PlanParams",
    "paging_of",
    "plan_memory",
    "read_test",
    "read_train",
    "read_valid",
]
