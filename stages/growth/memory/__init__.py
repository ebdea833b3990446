"""How much memory training needs, and whether its pages are held or streamed."""

from stages.growth.memory.planning import MemoryPlan, PlanParams, paging_of, plan_memory

__all__ = ["MemoryPlan", "PlanParams", "paging_of", "plan_memory"]
