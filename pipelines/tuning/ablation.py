"""A search whose trials are asked for, a batch at a time, by the pipeline's `propose` function."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.graph.progress import Progress
from pipelines.records.report import plain
from pipelines.runner.plan import Plan
from pipelines.tuning.searched import (
    EXPERIMENT_FILE,
    Searched,
    check_files,
    check_store,
    open_trainer,
)
from stages.core.names import import_function
from stages.core.search import Proposal

_SECONDS_BETWEEN_LINES = 10
_TRIALS_PER_BATCH = 32


def run_ablation(plan: Plan, progress: Progress) -> Searched:
    trainer, keys = open_trainer(plan)
    propose = import_function("pipeline.search.propose", trainer.spec["propose"])
    search, began = trainer.search, time.perf_counter()
    # All trials get the same, since where each would stop early is mostly noise.
    rounds = trainer.best_rounds({}, plan.config[trainer.rounds_key])
    progress.say(f"Scoring models of {rounds:,} rounds by {search.metric} on {search.description}.")
    trials, said = 0, began

    def measure(batch: Sequence[Mapping[str, Any]]) -> list[list[Any]]:
        nonlocal trials, said
        results: list[list[Any]] = []
        for first in range(0, len(batch), _TRIALS_PER_BATCH):
            part = batch[first : first + _TRIALS_PER_BATCH]
            results += trainer.measure_all([{**each, trainer.rounds_key: rounds} for each in part])
            if not trials:
                check_store(plan)
            trials += len(part)
            if time.perf_counter() - said > _SECONDS_BETWEEN_LINES:
                progress.say(f"Tried {trials:,} sets of features.")
                said = time.perf_counter()
        return results

    proposal: Proposal = propose(search, measure, plan.config)
    check_files(plan, keys)
    ablation = plain(proposal.figures) | {
        "scored_on": search.description,
        "rounds": rounds,
        "trials": trials,
        "seconds": round(time.perf_counter() - began, 3),
    }
    closing = (
        "This run trains the proposal without test data, a baseline or a gate. "
        f"The folder's {EXPERIMENT_FILE} trains it with them."
    )
    summary = {"ablation": ablation, "result": f"{proposal.text}\n\n{closing}"}
    return Searched.of(plan.config, proposal.settings, summary)
