"""Turns one knob at a time from a base case, beside XGBoost, to find where Rankline falls behind.

The base case ranks queries of about 100 rows by 64 features, at depth 8 and 256 bins. A round's
time is a whole training call, from binned rows, divided by its rounds.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from experiments.benchmarks.cases import Case, positive
from experiments.benchmarks.measure import Method
from experiments.benchmarks.table import aligned
from experiments.benchmarks.training import run_trainer
from experiments.benchmarks.workloads import KNOB_WORKLOADS
from stages.core.backend import cuda_obstacle

_SETTINGS = (
    *("bins16", "bins1024", "bins4096", "depth3", "depth12", "lossguide", "leaves2550"),
    *("sampled-pairs", "monotone", "interactions"),
)
KNOBS = {"base": Case("base", "plain")}
KNOBS |= {name: Case("base", name) for name in _SETTINGS}
KNOBS |= {name: Case(name, "plain") for name in KNOB_WORKLOADS}
_ROWS = {"cuda": 1_000_000, "cpu": 200_000}
_ROUNDS = {"cuda": 50, "cpu": 20}


def table(results: dict[str, dict[str, dict[str, Any]]]) -> str:
    """`results` is by knob, then by trainer."""
    lines = [["knob", "Rankline ms", "XGBoost ms", "times faster", "leaves", "quality"]]
    failures = []
    for knob, by_trainer in results.items():
        if errors := [f"{knob}, {t}: {r['error']}" for t, r in by_trainer.items() if "error" in r]:
            failures += errors
            continue
        ours, theirs = by_trainer["rankline"], by_trainer["xgboost"]
        lines.append(
            [
                knob,
                *(f"{result['round_ms']:.2f}" for result in (ours, theirs)),
                f"{theirs['round_ms'] / ours['round_ms']:.1f}",
                f"{ours['leaves']:.0f} / {theirs['leaves']:.0f}",
                f"{ours['quality']:.4f} / {theirs['quality']:.4f}",
            ]
        )
    return "\n".join([aligned(lines, text_columns=1), *failures])


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--knobs",
        nargs="+",
        choices=KNOBS,
        default=list(KNOBS),
        metavar="KNOB",
        help=", ".join(KNOBS),
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU, if any")
    parser.add_argument("--threads", type=positive, help="CPU threads; default: every core")
    parser.add_argument("--rows", type=positive, help="GPU 1,000,000, CPU 200,000")
    parser.add_argument("--rounds", type=positive, help="GPU 50, CPU 20; fewer for many classes")
    parser.add_argument("--repeats", type=positive, default=1, help="the median is shown")
    parser.add_argument("--time-limit", type=float, default=600, help="seconds a case")
    parser.add_argument("--output", type=Path, help="a JSON file, rewritten after each result")
    options = parser.parse_args(arguments)
    obstacle = None if options.device == "cpu" else cuda_obstacle()
    if obstacle and options.device == "cuda":
        parser.error(f"--device cuda cannot be used: {obstacle}")
    device = options.device or ("cpu" if obstacle else "cuda")
    rows, rounds = options.rows or _ROWS[device], options.rounds or _ROUNDS[device]
    method = Method(device, options.threads, rows, rounds, options.repeats, False, False)
    results: dict[str, dict[str, dict[str, Any]]] = {knob: {} for knob in options.knobs}
    cases = [KNOBS[knob] for knob in results]
    for trainer in ("rankline", "xgboost"):
        measured = run_trainer(trainer, cases, method, options.time_limit)
        for knob, result in zip(results, measured, strict=True):
            results[knob][trainer] = result
            outcome = result.get("error") or f"{result['round_ms']:.2f} ms a round"
            print(f"{trainer} {knob}: {outcome}", file=sys.stderr, flush=True)
            if options.output:
                options.output.write_text(json.dumps(results, indent=1), encoding="utf-8")
    print(f"{device}; {rows:,} rows, {rounds} rounds, median of {options.repeats}")
    print(table(results))
    return int(any("error" in result for each in results.values() for result in each.values()))


if __name__ == "__main__":
    sys.exit(main())
