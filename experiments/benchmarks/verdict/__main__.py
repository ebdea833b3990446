"""Prints the calibration table of docs/calibration.md, and the cost of a large verdict.

python -m experiments.benchmarks.verdict [--logs 300] [--rows near_ties ...] [--processes 16]
"""

import argparse
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

from experiments.benchmarks.verdict.calibration import ROWS, calibrate, cost
from experiments.benchmarks.verdict.world import GAINS


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=300, help="for each row and kind of challenger")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=[*ROWS])
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--cost", type=int, metavar="SEARCHES", help="time one verdict instead")
    options = parser.parse_args(arguments)
    if options.cost:
        return print(cost(options.cost))
    print("| Log | Equal pass | Worse pass | Better pass | Coverage | Equal's mean |")
    print("|---|---|---|---|---|---|")
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        for name in options.rows:
            found = calibrate(name, options.logs, pool.map)  # type: ignore[arg-type]
            cells = [f"{found[key]:.1%}" if key in found else "" for key in (*GAINS, "coverage")]
            bias = f"{found['bias']:+.3f}" if "bias" in found else ""
            print(f"| {ROWS[name].title} | {' | '.join(cells)} | {bias} |", flush=True)


if __name__ == "__main__":
    main()
