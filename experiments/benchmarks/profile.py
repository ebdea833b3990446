"""Times each kernel of a boosting round, beside the least time that its bytes allow."""

import argparse
from collections import defaultdict

import numpy as np

from experiments.benchmarks.cases import Case, add_case_options, positive
from experiments.benchmarks.floors import BYTES_A_ROUND, Sizes
from experiments.benchmarks.stopwatch import Stopwatch
from experiments.benchmarks.table import aligned
from experiments.benchmarks.trainers.base import Setup
from experiments.benchmarks.trainers.rankline import RanklineTrainer
from experiments.benchmarks.workloads import Source
from stages.core.backend import Backend, Launch, open_backend
from stages.core.errors import UserError
from stages.training import bind_round


def profile(case: Case, options: argparse.Namespace, backend: Backend, watch: Stopwatch) -> str:
    workload, scenario = case.shape(options.rows), case.settings
    source = Source(workload, case.seed, backend)
    trainer = RanklineTrainer(Setup.of(workload, scenario, backend, options.threads))
    data, pages, valid = trainer.build(
        source.train(), source.valid() if scenario.validates else None
    )
    bound = bind_round(data, pages, trainer.settings, backend, valid)
    named = [
        (stage, step.name if isinstance(step, Launch) else "(other)", step)
        for stage, part in bound.body.items()
        for step in part.steps
    ]
    named.append(("loop", "tick", backend.tick(bound.clock)))
    steps = [step for _, _, step in named]
    whole_round = backend.capture(steps)
    for _ in range(options.warm_rounds):
        whole_round()
    # The first round refills the cache; the empty step shows what the timing itself costs.
    timed = [whole_round, whole_round, lambda: None, *steps]
    samples = [watch.milliseconds(timed) for _ in range(options.repeats)]
    _, captured, overhead, *times = np.median(samples, axis=0)

    launches: dict[tuple[str, str], list[float]] = defaultdict(list)
    for (stage, kernel, _), milliseconds in zip(named, times, strict=True):
        launches[stage, kernel].append(milliseconds)
    bandwidth = watch.copy_bandwidth()
    heading = (
        f"{case.workload}:{case.scenario}, {workload.rows:,} rows, on {backend.description}; "
        f"copies run at {bandwidth / 1e6:.0f} GB/s\n"
        f"A round takes {captured:.3f} ms whole, and {sum(times):.3f} ms as {len(steps)} timed "
        f"launches; timing an empty step gives {1000 * overhead:.1f} us."
    )
    return f"{heading}\n{_table(launches, Sizes(workload, scenario), bandwidth, options.launches)}"


def _table(
    launches: dict[tuple[str, str], list[float]], sizes: Sizes, bandwidth: float, lists_each: bool
) -> str:
    total = sum(map(sum, launches.values()))
    lines = [["stage", "kernel", "launches", "ms", "share", "floor ms"]]
    for (stage, kernel), times in launches.items():
        formula = BYTES_A_ROUND.get(kernel)
        floor = f"{formula(sizes) / bandwidth:.3f}" if formula else "-"
        spent = sum(times)
        lines.append(
            [stage, kernel, str(len(times)), f"{spent:.3f}", f"{spent / total:.0%}", floor]
        )
    each = [
        f"{kernel}, us: {' '.join(f'{1000 * ms:.0f}' for ms in times)}"
        for (_, kernel), times in launches.items()
        if lists_each and len(times) > 1
    ]
    return "\n".join([aligned(lines, text_columns=2), *each])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_case_options(parser, default=["web30k"])
    parser.add_argument("--warm-rounds", type=positive, default=30, help="rounds before timing")
    parser.add_argument("--repeats", type=positive, default=5, help="the median is shown")
    parser.add_argument("--launches", action="store_true", help="also list each launch's time")
    options = parser.parse_args(arguments)
    try:
        backend = open_backend(options.device, options.threads)
    except UserError as error:
        parser.error(str(error))
    watch = Stopwatch(backend)
    for listed in options.cases:
        for case in listed:
            print(profile(case, options, backend, watch), end="\n\n", flush=True)
    if watch.counted_host_gaps:
        print("A round had too many launches to queue at once, so some times include waiting.")


if __name__ == "__main__":
    main()
