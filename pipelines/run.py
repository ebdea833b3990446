"""The command: `python -m pipelines.run +experiment=ltr_ndcg`, also installed as `rankline`."""

import atexit
import gc
import os
import sys
from importlib import import_module

from pipelines.records.tracking.process import start_for_command
from stages.core.machine import wake_gpu

_OBJECTS_OF_IMPORTS, _OBJECTS_BETWEEN_COLLECTIONS = 500_000, 50_000
_SECONDS_BETWEEN_THREADS = 0.0002
_SWEEP_FLAGS = ("-m", "--multirun")
_SUBCOMMANDS = {"replay": "pipelines.replay", "cache": "pipelines.cache.__main__"}


def main() -> None:
    if module := _SUBCOMMANDS.get("".join(sys.argv[1:2])):
        sys.path.append(os.getcwd())
        return import_module(module).main(sys.argv[2:])
    start_for_command(sys.argv[1:])
    if sys.argv[1:2] == ["ui"]:
        return _open_ui(sys.argv[2:])
    if "device=cpu" not in sys.argv:
        wake_gpu(with_context=False)
    # Imports make millions of objects, and combing through them would take a second.
    gc.set_threshold(_OBJECTS_OF_IMPORTS)
    gc.callbacks.append(lambda *_: gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS))
    atexit.register(gc.freeze)
    # After each call to the device, the run would wait this long for a thread that writes files.
    sys.setswitchinterval(_SECONDS_BETWEEN_THREADS)
    from pipelines import config
    from pipelines.records.terminal import as_command
    from pipelines.sweeps import tasks

    # Last, so that a user's stages are found and their folders shadow none of ours.
    sys.path.append(os.getcwd())
    with as_command(), config.explained_errors():
        flags = [word for word in sys.argv[1:] if word in _SWEEP_FLAGS]
        words = [word for word in sys.argv[1:] if word not in _SWEEP_FLAGS]
        if not flags and (composed := config.plain_config(words)):
            tasks.run_alone(composed, words)
        elif flags and (jobs := config.plain_jobs(words)):
            tasks.run_grid(jobs, words)
        else:
            from pipelines.sweeps.launch import launch_with_hydra

            launch_with_hydra(flags, words)


def _open_ui(words: list[str]) -> None:
    from pipelines.records.terminal import as_command
    from pipelines.records.tracking.ui import open_ui

    with as_command():
        open_ui(words)


if __name__ == "__main__":
    main()
