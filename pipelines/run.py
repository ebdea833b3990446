"""The command: `python -m pipelines.run +experiment=ltr_ndcg`, also installed as `rankline`."""

import atexit
import gc
import os
import sys

import hydra

from pipelines import config
from pipelines.launch import SweepStart, task
from pipelines.overrides import concealed_override, quoted_override
from pipelines.terminal import as_command, leaderboard_text

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_SWEEP_FLAGS = ("-m", "--multirun")


def main() -> None:
    # Hydra and MLflow make millions of objects, and combing through them would take a second.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Hydra then raises its errors instead of printing them with a traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # Last, so that a user's stages are found and their folders shadow none of ours.
    sys.path.append(os.getcwd())
    with as_command(), config.explained_errors():
        config.register_configs()
        # Hydra's parser refuses a flag between overrides.
        words = sorted(sys.argv[1:], key=lambda word: word not in _SWEEP_FLAGS)
        is_sweep = bool({*_SWEEP_FLAGS, "hydra.mode=MULTIRUN"} & set(words))
        settings = config.bundled_settings()
        sys.argv[1:] = [concealed_override(quoted_override(w, settings, is_sweep)) for w in words]
        try:
            with SweepStart.closing:
                _launch()
        finally:
            if SweepStart.sweep and SweepStart.sweep.leaderboard.get("jobs"):
                print(leaderboard_text(SweepStart.sweep.leaderboard), flush=True)


def _launch() -> None:
    try:
        hydra.main(str(config.CONF), "config", config.HYDRA_VERSION)(task)()
    except ValueError as error:
        # Optuna's way of saying that every job failed, which the leaderboard says better.
        if "No trials are completed" not in str(error):
            raise


if __name__ == "__main__":
    main()
