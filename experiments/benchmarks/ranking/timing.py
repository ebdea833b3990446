"""Times each preset's whole tracked command, as a process, beside CatBoost's YetiRank."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from experiments.benchmarks.cases import positive
from experiments.benchmarks.ranking.ours import PRESETS
from experiments.benchmarks.ranking.peers import RATE
from experiments.benchmarks.ranking.report import markdown, markdown_row
from experiments.benchmarks.ranking.sets import LARGE, own_splits, read_set

# Stopping soon makes CatBoost quicker, so its patience is less here than for its quality.
_CATBOOST: dict[str, dict[str, Any]] = {
    "CatBoost, 1,000 iterations": {},
    "CatBoost, stopped early": {"learning_rate": RATE, "early_stopping_rounds": 50},
}


def preset(name: str, folder: Path, device: str, *more: str) -> list[float]:
    """The MLflow store is there from the last run, but no stage is cached."""
    shutil.rmtree(folder / "home" / "cache", ignore_errors=True)
    data = (f"data.{split}={folder / split}.parquet" for split in ("train", "valid", "test"))
    words = f"+experiment={name}", *data, f"device={device}", f"home={folder / 'home'}"
    return [_process("-m", "pipelines.run", *words, *more)[0]]


def catboost(settings: dict[str, Any], folder: Path, device: str) -> list[float]:
    """The seconds of `fit`, and of the whole script."""
    given = json.dumps(settings | {"task_type": "GPU" if device == "cuda" else "CPU"})
    script = Path(__file__).with_name("catboost_job.py")
    seconds, output = _process("-P", str(script), str(folder), given)
    return [float(output.split()[-1]), seconds]


def _process(*arguments: str) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds tables/ and movie_search/")
    parser.add_argument("--sets", nargs="+", choices=LARGE, default=LARGE)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--repeats", type=positive, default=3, help="a figure is their median")
    options = parser.parse_args()
    try:
        folds = {name: next(own_splits(read_set(name, options.folder), 0)) for name in options.sets}
    except OSError as error:
        parser.exit(1, f"{error}\n")

    ours = [partial(preset, name) for name in PRESETS]
    jobs: list[Callable[[Path, str], list[float]]] = [
        *ours,
        *(partial(catboost, settings) for settings in _CATBOOST.values()),
    ]
    heads = (f"{name}: {part}" for name in _CATBOOST for part in ("fit", "script"))
    print(markdown(["Seconds", *PRESETS, *heads]), flush=True)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, fold in folds.items():
            fold.write(folder)
            # Which kernels are compiled depends on the data, so each set gets an untimed turn.
            for warming in ours:
                warming(folder, options.device, "rounds=20")
            catboost({"iterations": 1}, folder, options.device)
            turns = [
                [seconds for job in jobs for seconds in job(folder, options.device)]
                for _ in range(options.repeats)
            ]
            print(markdown_row([name, *(f"{s:.1f}" for s in np.median(turns, 0))]), flush=True)


if __name__ == "__main__":
    main()
