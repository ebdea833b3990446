"""Trains Rankline and the installed peers on the same data, and compares them.

A round's time is a whole training call, from binned rows, divided by its rounds. Peak memory
covers binning and training, and leaves out the raw features. Quality is on held-out rows.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from experiments.benchmarks.cases import Case, add_case_options, positive
from experiments.benchmarks.measure import Method
from experiments.benchmarks.table import comparison
from experiments.benchmarks.trainers import TRAINERS, installed_trainers
from experiments.benchmarks.workloads import WORKLOADS
from stages.core.backend import cuda_obstacle


def run_trainer(
    trainer: str, cases: list[Case], method: Method, time_limit: float
) -> Iterator[dict[str, Any]]:
    """A result for each case. After a crash or a hang, a new process takes the remaining ones."""
    waiting = list(cases)
    while waiting:
        job = {"trainer": trainer, "cases": list(map(asdict, waiting)), "method": asdict(method)}
        for result in _run_process(job, time_limit):
            yield {"trainer": trainer, **asdict(waiting.pop(0)), **result}


def _run_process(job: dict[str, Any], time_limit: float) -> Iterator[dict[str, Any]]:
    command = [sys.executable, "-m", Method.__module__]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
        ThreadPoolExecutor(1) as reader,
    ):
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            with process.stdin:
                process.stdin.write(json.dumps(job).encode())
            for _ in job["cases"]:
                line = reader.submit(process.stdout.readline).result(time_limit)
                if not line:
                    yield {"error": f"ended with status {process.wait(time_limit)}"}
                    return
                yield json.loads(line)
        except (TimeoutError, subprocess.TimeoutExpired):
            yield {"error": f"no result in {time_limit:g} s"}
        finally:
            process.kill()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add_case_options(parser, default=list(WORKLOADS))
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, help="default: all installed")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of the data")
    parser.add_argument("--rounds", type=positive, default=200)
    parser.add_argument("--repeats", type=positive, default=3)
    parser.add_argument("--scoring", action="store_true", help="also time scoring the test rows")
    parser.add_argument(
        "--no-building", dest="building", action="store_false", help="do not time cuts and pages"
    )
    parser.add_argument("--time-limit", type=float, help="seconds a case; GPU 120, CPU 3600")
    parser.add_argument("--output", type=Path, help="a JSON file, rewritten after each result")
    return parser


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    obstacle = None if options.device == "cpu" else cuda_obstacle()
    if obstacle and options.device == "cuda":
        parser.error(f"--device cuda cannot be used: {obstacle}")
    if options.output and not options.output.parent.is_dir():
        parser.error(f"--output: there is no folder {options.output.parent}")
    device = "cpu" if obstacle or options.device == "cpu" else "cuda"
    method = Method(
        device,
        options.threads,
        options.rows,
        options.rounds,
        options.repeats,
        options.scoring,
        options.building,
    )
    cases = [
        replace(case, seed=seed)
        for listed in options.cases
        for seed in options.seeds
        for case in listed
    ]
    time_limit = options.time_limit or (120 if device == "cuda" else 3600)
    results: list[dict[str, Any]] = []
    for trainer in options.trainers or installed_trainers(device):
        for result in run_trainer(trainer, cases, method, time_limit):
            results.append(result)
            outcome = result.get("error") or f"{result['round_ms']:.3f} ms a round"
            print(f"{trainer} {result['workload']}:{result['scenario']} {outcome}", file=sys.stderr)
            if options.output:
                report = {"version": 1, "method": asdict(method), "results": results}
                options.output.write_text(json.dumps(report, indent=1), encoding="utf-8")
    measured = [result for result in results if "error" not in result]
    versions = dict.fromkeys(f"{result['trainer']} {result['version']}" for result in measured)
    if measured:
        print(f"{measured[0]['hardware']}; {', '.join(versions)}")
    print(f"{method.rounds} rounds, median of {method.repeats}, data seeds {options.seeds}")
    print(comparison(results))
    return int(len(measured) < len(results))


if __name__ == "__main__":
    sys.exit(main())
