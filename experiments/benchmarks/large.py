"""Trains on data that is never held whole, and on very wide sparse data. One part a process.

hundred-million   100 million rows x 136 features, drawn again for every pass
tenfold           web30k at ten times the rows: in memory, and streamed
tenfold-xgboost   the same batches through XGBoost's ExtMemQuantileDMatrix
sparse-zero       1 million rows x 50,000 features, 50 small counts a row; absent is zero
sparse-missing    the same, where absent is missing

Each line of output is JSON. A round's time is a whole training call divided by its rounds.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from experiments.benchmarks.cases import MAX_BIN, Scenario, positive
from experiments.benchmarks.large_data import Drawn, wide_counts
from experiments.benchmarks.memory import PeakMemory, release_unused
from experiments.benchmarks.trainers.base import Setup
from experiments.benchmarks.trainers.rankline import RanklineTrainer
from experiments.benchmarks.workloads import WORKLOADS
from stages import training
from stages.core.backend import Backend, open_backend
from stages.core.backend.base import ceil_div
from stages.core.types import Dataset, HostPages, Pages
from stages.cuts import quantile_cuts
from stages.ellpack import pack
from stages.growth.memory import MemoryPlan, PlanParams, plan_memory
from stages.growth.memory.planning import sample_room
from stages.ingest.memory import MemoryParams
from stages.model import model_digest
from stages.objective import define_task

T = TypeVar("T")
Result = dict[str, Any]

_TENFOLD_ROWS = 10 * WORKLOADS["web30k"].rows


@dataclass(frozen=True)
class Bench:
    backend: Backend
    rows: int | None
    rounds: int
    subsample: float = 1.0

    @property
    def setup(self) -> Setup:
        return Setup(self.backend, None, True, Scenario(subsample=self.subsample))

    @property
    def settings(self) -> training.Settings:
        return RanklineTrainer(self.setup).settings

    def timed(self, work: Callable[[], T]) -> tuple[T, float]:
        self.backend.synchronize()
        began = time.perf_counter()
        value = work()
        self.backend.synchronize()
        return value, time.perf_counter() - began

    def plan(self, data: Dataset, limit: int | None) -> MemoryPlan:
        settings = self.settings
        params = PlanParams(
            MemoryParams(limit, over_limit="warn"), settings.cuts, settings.sampling, settings.tree
        )
        task = define_task(data.targets, settings.objective, self.backend)
        return plan_memory(data, task, params, self.backend)

    def rounds_of(self, train: Callable[[int], T]) -> tuple[T, Result]:
        """The untimed first round compiles the kernels, and shows what training allocates."""
        with PeakMemory(self.backend) as peak:
            train(1)
        model, seconds = self.timed(partial(train, self.rounds))
        return model, {"round_ms": 1000 * seconds / self.rounds, "training_mb": peak.megabytes}

    def train(self, data: Dataset, pages: Pages) -> Result:
        model, result = self.rounds_of(
            lambda rounds: (
                training.train(
                    data, replace(self.settings, rounds=rounds), self.backend, pages=pages
                ).model
            )
        )
        leaves = (len(model.forest.nodes) / len(model.forest) + 1) / 2
        return result | {"leaves": leaves, "model_digest": model_digest(model)}


def hundred_million(bench: Bench) -> Iterator[Result]:
    backend = bench.backend
    drawn, seconds = bench.timed(lambda: Drawn(bench.rows or 100_000_000, backend))
    data, plan = drawn.data, bench.plan(drawn.data, None)
    yield {"step": "labels", "rows": data.targets.rows, "seconds": seconds, "plan": plan.text}
    cuts, seconds = bench.timed(lambda: quantile_cuts(data, bench.settings.cuts, backend))
    yield {"step": "cuts", "seconds": seconds, "of_which_drawing": drawn.take_seconds()}
    pages, seconds = bench.timed(lambda: pack(data, cuts, backend, plan.paging))
    yield {"step": "pages", "seconds": seconds, "of_which_drawing": drawn.take_seconds()}
    yield {"step": "training", **bench.train(data, pages)}


def tenfold(bench: Bench) -> Iterator[Result]:
    backend = bench.backend
    drawn = Drawn(bench.rows or _TENFOLD_ROWS, backend)
    data = drawn.data
    cuts, seconds = bench.timed(lambda: quantile_cuts(data, bench.settings.cuts, backend))
    yield {"step": "cuts", "seconds": seconds, "of_which_drawing": drawn.take_seconds()}
    held: Any = pack(data, cuts, backend)
    size, expected = held.cells.bins.nbytes, bench.train(data, held)
    yield {"step": "in memory", "rows": held.rows, "pages_mb": size / 1e6, **expected}
    del held
    release_unused(backend)
    drawn.take_seconds()

    # A limit of one byte gives the smallest pages, and the room is then shared out by hand.
    paging = bench.plan(data, 1).paging
    pages, seconds = bench.timed(lambda: pack(data, cuts, backend, paging))
    yield {"step": "host pages", "seconds": seconds, "of_which_drawing": drawn.take_seconds()}
    cells = pages.cells
    assert isinstance(cells, HostPages)
    quarter, sampled = len(cells.pages) // 4, sample_room(pages.rows, bench.subsample)
    rest = quarter - ceil_div(sampled, cells.page_rows)
    layouts = {
        "no page resident": (0, 0),
        "a quarter of the pages resident": (rest, sampled) if rest >= 0 else (quarter, 0),
    }
    for step, (resident, room) in layouts.items():
        laid_out = replace(cells, resident=resident, sample_rows=room)
        result = bench.train(data, replace(pages, cells=laid_out))
        yield {"step": step, **result}
        if result["model_digest"] != expected["model_digest"]:
            raise SystemExit("The streamed model differs from the one trained in memory.")


def tenfold_xgboost(bench: Bench) -> Iterator[Result]:
    """XGBoost has no limit to set, so it gets each of the two shares that Rankline keeps."""
    import xgboost

    setup, on_gpu = bench.setup, bench.backend.name == "cuda"
    drawn = Drawn(bench.rows or _TENFOLD_ROWS, bench.backend)
    labels: Any = drawn.data.targets.labels
    params = {"device": bench.backend.name, "max_bin": MAX_BIN, "objective": setup.objective}
    params |= setup.pairs | setup.tree | setup.sampling

    class Batches(xgboost.DataIter):
        def reset(self) -> None:
            self.left = iter(drawn.batches())

        def next(self, input_data: Callable[..., None]) -> bool:
            for rows, features in self.left:
                first, last = np.searchsorted(drawn.query_starts, [rows.start, rows.stop])
                sizes = np.diff(drawn.query_starts[first : last + 1])
                input_data(data=features, label=labels[rows], group=sizes)
                return True
            return False

    for host_share in (0.75, 1.0) if on_gpu else (None,):
        with (
            tempfile.TemporaryDirectory() as folder,
            xgboost.config_context(use_cuda_async_pool=on_gpu),
        ):
            # By default it would join these batches into one page, as large as the data.
            batches = Batches(f"{folder}/cache", on_host=on_gpu, min_cache_page_bytes=0)
            batches.reset()
            build = partial(xgboost.ExtMemQuantileDMatrix, batches, max_bin=MAX_BIN)
            matrix, seconds = bench.timed(partial(build, cache_host_ratio=host_share))
            yield {"step": "pages", "seconds": seconds, "of_which_drawing": drawn.take_seconds()}
            model, result = bench.rounds_of(partial(xgboost.train, params, matrix))
            leaves = np.mean([tree.count("leaf=") for tree in model.get_dump()])
            facts = {"version": xgboost.__version__, "cache_host_ratio": host_share}
            yield {"step": "training", **facts, **result, "leaves": leaves}
            del matrix, model


def sparse(absent: str, bench: Bench) -> Iterator[Result]:
    backend, settings = bench.backend, bench.settings
    with PeakMemory(backend) as peak:
        data = wide_counts(bench.rows or 1_000_000, absent, backend)
        pages, seconds = bench.timed(lambda: training.prepare(data, settings.cuts, backend))
        training.train(data, replace(settings, rounds=1), backend, pages=pages)
    yield {"step": "cuts and pages", "seconds": seconds, "peak_device_mb": peak.megabytes}
    result = bench.train(data, pages)
    unit = 1 if sys.platform == "darwin" else 1024
    host_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    yield {"step": "training", **result, "peak_host_mb": host_mb}


PARTS: dict[str, Callable[[Bench], Iterator[Result]]] = {
    "hundred-million": hundred_million,
    "tenfold": tenfold,
    "tenfold-xgboost": tenfold_xgboost,
    "sparse-zero": partial(sparse, "zero"),
    "sparse-missing": partial(sparse, "missing"),
}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--rows", type=positive, help="instead of the part's own")
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--subsample", type=float, default=1.0, help="the share of rows a tree")
    options = parser.parse_args(arguments)
    backend = open_backend(options.device)
    print(json.dumps({**vars(options), "hardware": backend.description}))
    for result in PARTS[options.part](
        Bench(backend, options.rows, options.rounds, options.subsample)
    ):
        print(json.dumps(result), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
