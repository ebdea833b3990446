"""Chooses between training in memory and streaming, before any cut or page is made."""

import logging
import math
from dataclasses import dataclass, field, replace

from stages.core.backend import Backend
from stages.core.backend.base import ceil_div
from stages.core.backend.transfer import BUFFERS, is_gpu
from stages.core.errors import UserError
from stages.core.machine import per_machine
from stages.core.together import Room
from stages.core.types import COLUMN_ALIGNMENT, MISSING_BYTE, BatchedRows, Dataset, Paging, Task
from stages.cuts import CutParams
from stages.growth.memory.estimate import Estimate, estimate, raw_bytes, stored_entries
from stages.growth.params import TreeParams
from stages.ingest.limited import SHARES
from stages.ingest.memory import MemoryParams, size_text
from stages.relative import Relative
from stages.sampling import SamplingParams

_LARGEST_PAGE_BYTES = 256 << 20
_PAGES_IN_FREE_ROOM = 8
# Smaller pages than these save little memory, and each costs launches and a flush of histograms.
_SMALL_PAGE_BYTES = 32 << 20
_MOST_SMALL_PAGES = 32
# The estimate is no more exact than this, so a run is not refused for less.
_TOLERATED_BYTES = 16 << 20
_MOST_AT_ONCE = 8
# A model of this size keeps a GPU busy by itself.
_BUSY_BYTES = 1 << 30
# A search's trials may grow deeper trees than the plan was made for.
_ROOM_TO_GROW = 4


@dataclass(frozen=True)
class PlanParams:
    memory: MemoryParams = field(default_factory=MemoryParams)
    cuts: CutParams = field(default_factory=CutParams)
    sampling: SamplingParams = field(default_factory=SamplingParams)
    tree: TreeParams = field(default_factory=TreeParams)


@dataclass(frozen=True)
class MemoryPlan(Room):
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
    relative: Relative | None = None,
    members: tuple[TreeParams, ...] | None = None,
) -> MemoryPlan:
    """`members` are the trees of a blend's further models. The largest of all decides."""
    given = {"train": train, "valid": valid, "test": test}
    parts = {name: data for name, data in given.items() if data is not None}
    names = train.schema.names
    allowed = len(params.sampling.features or names) / max(len(names), 1)
    estimates = (
        estimate(
            *(train, list(parts.values())[1:], task, params.cuts.value_bins, tree),
            params.sampling.colsample_bytree * allowed,
            params.sampling.colsample_bynode < 1,
            len(relative.features) if relative else 0,
        )
        for tree in (params.tree, *(members or ()))
    )
    needs = max(estimates, key=lambda each: each.in_memory)
    limit, obstacle = params.memory.device_bytes(backend), _obstacle(train, params.cuts)
    least = needs.in_memory
    if not obstacle:
        least = min(least, needs.streamed(_page_rows(needs, 0), BUFFERS))
    memory = params.memory
    if memory.device_limit and memory.over_limit == "refuse" and least > limit + _TOLERATED_BYTES:
        why = "labels, scores, gradients and histograms cannot be streamed"
        why = f"it cannot be streamed: {obstacle}" if obstacle else why
        raise UserError(
            f"{train.targets.source} needs more than the {size_text(limit)} that the device and "
            f"memory.device_limit allow, as {why}. The least that would do is "
            f"memory.device_limit={_sufficient_megabytes(least, parts)}MB. To go on over the "
            "limit, set memory.over_limit=warn."
        )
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
        sample_rows = sample_room(needs.rows, params.sampling.subsample)
        sample_pages = ceil_div(needs.sample(sample_rows), page_rows * needs.row_cells)
        if not sample_pages + BUFFERS <= fitting < count:
            sample_rows = sample_pages = 0
        resident = count if fitting >= count else max(0, fitting - BUFFERS - sample_pages)
        mode = "disk" if on_disk else "host"
        paging = Paging(page_rows, resident, on_disk, sample_rows=sample_rows)
        size = needs.streamed(page_rows, min(count, resident + BUFFERS)) + needs.sample(sample_rows)
        words = (
            f"{count - resident:,} of {count:,} pages ({size_text(needs.pages)} in all) "
            f"streamed from {'disk' if on_disk else 'host memory'}"
        )
        words += ", once or twice a tree as its sample stays on the device" * bool(sample_rows)
    if batched := [name for name, data in parts.items() if isinstance(data.features, BatchedRows)]:
        words += f"; {', '.join(batched)} read in batches"
    text = f"{words}; about {size_text(size)} of {size_text(limit)}"
    if size > limit:
        text += ", as labels, scores, gradients and histograms cannot be streamed"
    if paging or batched or size > limit:
        # Such runs are long, so this does not wait for the summary.
        logging.getLogger(__name__).warning("Memory: %s.", text)
    at_once = 1 if paging or batched else _at_once(size, limit, backend)
    return MemoryPlan(at_once, mode, size, limit, paging, text)


@per_machine
def paging_of(plan: MemoryPlan, params: MemoryParams) -> Paging | None:
    """A node of its own, so that cached pages outlive a change in the estimate."""
    return plan.paging and replace(plan.paging, folder=params.folder)


def _at_once(size: int, limit: int, backend: Backend) -> int:
    """One model keeps a CPU busy."""
    if not is_gpu(backend) or size > _BUSY_BYTES:
        return 1
    return max(1, min(limit // (_ROOM_TO_GROW * max(size, 1)), _MOST_AT_ONCE))


def _sufficient_megabytes(least: int, parts: dict[str, Dataset]) -> int:
    """Under a higher limit some splits are held whole, which takes room too."""
    batched = {n: raw_bytes(d) for n, d in parts.items() if isinstance(d.features, BatchedRows)}
    while True:
        megabytes = ceil_div(least, 10**6)
        held = [name for name, size in batched.items() if size <= SHARES[name] * megabytes * 10**6]
        if not held:
            return megabytes
        least += sum(map(batched.pop, held))


def sample_room(rows: int, share: float) -> int:
    """Room that a tree's sample seldom exceeds, even one of whole queries."""
    roomy = int(1.05 * share * rows + 6 * math.sqrt(rows))
    return ceil_div(roomy, COLUMN_ALIGNMENT) * COLUMN_ALIGNMENT if share < 1 else 0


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
                f"Merge them into at most {MISSING_BYTE}, or leave it out (data.ignore)"
            )
    return None
