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
from experiments.benchmarks.workloads import Source, Split
from stages.core.backend import Backend, Launch, open_backend
from stages.core.errors import UserError
from stages.training import bind_round

_WARM_ROUNDS, _REPEATS = 30, 9


def profile(case: Case, options: argparse.Namespace, backend: Backend, watch: Stopwatch) -> str:
    workload, scenario = case.shape(options.rows), case.settings
    source = Source(workload, case.seed, backend)
    bandwidth, sizes = watch.copy_bandwidth(), Sizes(workload, scenario)
    kernels = profile_round(
        Setup.of(workload, scenario, backend, options.threads),
        source.train(),
        source.valid() if scenario.validates else None,
        watch,
        options.launches,
        {kernel: formula(sizes) / bandwidth for kernel, formula in BYTES_A_ROUND.items()},
        options.warm_rounds,
        options.repeats,
    )
    return (
        f"{case.workload}:{case.scenario}, {workload.rows:,} rows, on {backend.description}; "
        f"copies run at {bandwidth / 1e6:.0f} GB/s\n{kernels}"
    )


def profile_round(
    setup: Setup,
    train: Split,
    valid: Split | None,
    watch: Stopwatch,
    lists_each: bool,
    floors: dict[str, float] | None = None,
    warm_rounds: int = _WARM_ROUNDS,
    repeats: int = _REPEATS,
) -> str:
    """`floors` has the least milliseconds that kernels could take."""
    backend, trainer = setup.backend, RanklineTrainer(setup)
    data, pages, watched = trainer.build(train, valid)
    bound = bind_round(data, pages, trainer.settings, backend, watched)
    named = [
        (stage, step.name if isinstance(step, Launch) else "(other)", step)
        for stage, part in bound.body.items()
        for step in part.steps
    ]
    named.append(("loop", "tick", backend.tick(bound.clock)))
    steps = [step for _, _, step in named]
    whole_round = backend.capture(steps)
    if backend.name == "cpu":
        steps = [backend.capture([step]) for step in steps]  # which leaves less Python in each
    for _ in range(warm_rounds):
        whole_round()
    # The first round refills the cache; the empty step shows what the timing itself costs.
    timed = [whole_round, whole_round, lambda: None, *steps]
    samples = [watch.milliseconds(timed) for _ in range(repeats)]
    _, captured, overhead, *times = np.median(samples, axis=0)

    launches: dict[tuple[str, str], list[float]] = defaultdict(list)
    for (stage, kernel, _), milliseconds in zip(named, times, strict=True):
        launches[stage, kernel].append(milliseconds)
    return (
        f"A round takes {captured:.3f} ms whole, and {sum(times):.3f} ms as {len(steps)} timed "
        f"launches; timing an empty step gives {1000 * overhead:.1f} us.\n"
        f"{_table(launches, floors or {}, lists_each)}"
    )


def _table(
    launches: dict[tuple[str, str], list[float]], floors: dict[str, float], lists_each: bool
) -> str:
    total = sum(map(sum, launches.values()))
    lines = [["stage", "kernel", "launches", "ms", "share", "floor ms" if floors else ""]]
    for (stage, kernel), times in launches.items():
        floor = f"{floors[kernel]:.3f}" if kernel in floors else "-" if floors else ""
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
    parser.add_argument("--warm-rounds", type=positive, default=_WARM_ROUNDS, help="before timing")
    parser.add_argument("--repeats", type=positive, default=_REPEATS, help="the median is shown")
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
