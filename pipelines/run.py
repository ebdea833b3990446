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


def run_job(composed: DictConfig) -> None:
    progress, launch = TerminalProgress(), HydraConfig.get()
    if launch.mode == RunMode.MULTIRUN:
        overrides = without_credentials(list(launch.overrides.task))
        progress.say(f"Job {launch.job.num}: {' '.join(overrides)}")
    print(results_text(run_pipeline(config.resolve(composed), progress)), flush=True)


def main() -> None:
    # Hydra then raises its errors instead of printing them with a traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Last, so that a user's stages are found and their folders shadow none of ours.
    sys.path.append(os.getcwd())
    try:
        with config.explained_errors():
            config.register_configs()
            is_sweep = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(sys.argv))
            settings = config.bundled_settings()
            sys.argv[1:] = [quoted_override(word, settings, is_sweep) for word in sys.argv[1:]]
            hydra.main(str(config.CONF), "config", config.HYDRA_VERSION)(run_job)()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {without_credentials(str(error))}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
