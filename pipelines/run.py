"""The command: `python -m pipelines.run +experiment=ltr_ndcg`, also installed as `rankline`."""

import os
import signal
import sys

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from pipelines import config
from pipelines.errors import UserError
from pipelines.job import run_pipeline
from pipelines.overrides import quoted_override
from pipelines.provenance import without_credentials
from pipelines.terminal import TerminalProgress, results_text

_INTERRUPTED = 130
_SWEEP_FLAGS = ("-m", "--multirun")


def run_job(composed: DictConfig) -> None:
    progress, launch = TerminalProgress(), HydraConfig.get()
    is_sweep = launch.mode == RunMode.MULTIRUN
    if is_sweep:
        overrides = without_credentials(list(launch.overrides.task))
        progress.say(f"Job {launch.job.num}: {' '.join(overrides)}")
    try:
        with config.explained_errors():
            summary = run_pipeline(config.resolve(composed), progress)
    except (UserError, OSError) as error:
        if not is_sweep:
            sys.exit(_message(error))
        # Hydra runs the other jobs, and at the end raises only the first failure.
        progress.say(_message(error))
        raise
    print(results_text(summary), flush=True)


def _message(error: Exception) -> str:
    return f"Error: {without_credentials(str(error))}"


def main() -> None:
    # Hydra then raises its errors instead of printing them with a traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Last, so that a user's stages are found and their folders shadow none of ours.
    sys.path.append(os.getcwd())
    try:
        with config.explained_errors():
            config.register_configs()
            # Hydra's parser refuses a flag between overrides.
            words = sorted(sys.argv[1:], key=lambda word: word not in _SWEEP_FLAGS)
            is_sweep = bool({*_SWEEP_FLAGS, "hydra.mode=MULTIRUN"} & set(words))
            settings = config.bundled_settings()
            sys.argv[1:] = [quoted_override(word, settings, is_sweep) for word in words]
            hydra.main(str(config.CONF), "config", config.HYDRA_VERSION)(run_job)()
    except (UserError, OSError) as error:
        sys.exit(_message(error))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
