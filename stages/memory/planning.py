"""Chooses between training in memory and streaming, before any cut or page is made."""

import logging
from dataclasses import dataclass, field, replace

from pipelines.errors import UserError
from stages.backend import Backend
from stages.backend.base import ceil_div
from stages.backend.transfer import BUFFERS, is_gpu
from stages.cuts import CutParams
from stages.growth import TreeParams
from stages.memory.estimate import Estimate, estimate, stored_entries
from stages.memory.params import MemoryParams, size_text
from stages.sampling import SamplingParams
from stages.types import COLUMN_ALIGNMENT, MISSING_BYTE, BatchedRows, Dataset, Paging, Task

_LARGEST_PAGE_BYTES = 256 << 20
_PAGES_IN_FREE_ROOM = 8
# Smaller pages than these save little memory, and each costs launches and a flush of histograms.
_SMALL_PAGE_BYTES = 32 << 20
_MOST_SMALL_PAGES = 32


@dataclass(frozen=True)
class PlanParams:
    memory: MemoryParams = field(default_factory=MemoryParams)
    cuts: CutParams = field(default_factory=CutParams)
    sampling: SamplingParams = field(default_factory=SamplingParams)
    tree: TreeParams = field(default_factory=TreeParams)


@dataclass(frozen=True)
class MemoryPlan:
    """It depends on the machine and never changes the model, so a replay does not compare it."""

    mode: str = field(compare=False)
    """in_memory, host or disk."""
    estimated_bytes: int = field(compare=False)
    limit_bytes: int = field(compare=False)
    paging: Paging | None = field(compare=False)
    text: str = field(compare=False)


def plan_memory(
    train: Dataset,
    task: Task,
    params: PlanParams,
    backend: Backend,
    valid: Dataset | None = None,
    test: Dataset | None = None,
) -> MemoryPlan:
    given = {"train": train, "valid": valid, "test": test}
    parts = {name: data for name, data in given.items() if data is not None}
    needs = estimate(
        train,
        list(parts.values())[1:],
        task,
        params.cuts.value_bins,
        params.tree,
        params.sampling.colsample_bytree,
        params.sampling.colsample_bynode < 1,
    )
    limit, obstacle = params.memory.device_bytes(backend), _obstacle(train, params.cuts)
    if obstacle and needs.unstreamed + needs.pages > limit:
        raise UserError(
            f"{train.targets.source} needs about {size_text(needs.in_memory)}, over the "
            f"{size_text(limit)} that the device and memory.device_limit allow, and it cannot be "
            f"streamed: {obstacle}."
        )
    mode, paging, size, words = "in_memory", None, needs.in_memory, "in memory"
    if size > limit and not obstacle:
        # The CPU's device is the host, so only a disk can relieve it.
        on_disk = not is_gpu(backend) or needs.pages > params.memory.host_bytes()
        page_rows = _page_rows(needs, limit)
        count = ceil_div(needs.rows, page_rows)
        fitting = (limit - needs.streamed(page_rows, 0)) // (page_rows * needs.row_cells)
        resident = count if fitting >= count else max(0, fitting - BUFFERS)
        mode = "disk" if on_disk else "host"
        paging = Paging(page_rows, resident, on_disk)
        size = needs.streamed(page_rows, min(count, resident + BUFFERS))
        words = (
            f"{count - resident:,} of {count:,} pages ({size_text(needs.pages)} in all) "
            f"streamed from {'disk' if on_disk else 'host memory'}"
        )
    if batched := [name for name, data in parts.items() if isinstance(data.features, BatchedRows)]:
        words += f"; {', '.join(batched)} read in batches"
    text = f"{words}; about {size_text(size)} of {size_text(limit)}"
    if size > limit:
        text += ", as labels, scores, gradients and histograms cannot be streamed"
    if paging or batched or size > limit:
        # Such runs are long, so this does not wait for the summary.
        logging.getLogger(__name__).warning("Memory: %s.", text)
    return MemoryPlan(mode, size, limit, paging, text)


def paging_of(plan: MemoryPlan, params: MemoryParams) -> Paging | None:
    """A node of its own, so that cached pages outlive a change in the estimate."""
    return plan.paging and replace(plan.paging, folder=params.folder)


def _page_rows(needs: Estimate, limit: int) -> int:
    free = limit - needs.unstreamed - needs.histograms
    smallest = min(needs.pages // _MOST_SMALL_PAGES, _SMALL_PAGE_BYTES)
    size = min(max(free // _PAGES_IN_FREE_ROOM, smallest), _LARGEST_PAGE_BYTES, needs.pages)
    return max(1, ceil_div(size // needs.row_cells, COLUMN_ALIGNMENT)) * COLUMN_ALIGNMENT


def _obstacle(train: Dataset, cuts: CutParams) -> str | None:
    """Why the data cannot be stored a byte a cell, with the remedy."""
    if stored_entries(train) is not None:
        return "its features are sparse. Raise the limit, or use fewer rows"
    if cuts.value_bins > MISSING_BYTE:
        return f"cuts.max_bin is {cuts.max_bin}. Lower it to {MISSING_BYTE + 1}"
    for feature, categories in train.schema.categories.items():
        if len(categories) > MISSING_BYTE:
            return (
                f"feature {train.schema.names[feature]!r} has {len(categories):,} categories. "
                f"Merge them into at most {MISSING_BYTE}, or add it to data.ignore"
            )
    return None
