"""A whole search: from a config with a `search` section to the config of its winner."""

from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import optuna

from pipelines.cache.keys import Keys
from pipelines.graph.progress import Progress
from pipelines.records.provenance import code_versions
from pipelines.records.report import plain
from pipelines.runner.plan import Plan, writable_folder
from pipelines.tuning.searched import (
    EXPERIMENT_FILE,
    Searched,
    check_files,
    check_store,
    open_trainer,
)
from pipelines.tuning.study import TRIAL_FORMAT_VERSION, Study, Trial
from pipelines.tuning.trainer import Trainer
from stages.core.content import digest
from stages.core.names import flattened
from stages.core.params import with_settings
from stages.core.search import Search

_NOT_DECIDING = ("home", "summary", "tracking", "cache", "threads", "device", "eager")


def run_search(plan: Plan, progress: Progress) -> Searched:
    (trainer, keys), config = open_trainer(plan), plan.config
    home = writable_folder("home", plan.settings.home)
    folder = home / "searches" / _search_name(plan, trainer, keys) if plan.cache.enabled else None
    search, rounds_key = trainer.search, trainer.rounds_key
    progress.say(f"Scoring trials by {search.metric} on {search.description}.")
    check = partial(keys.check_still_unchanged, plan.graph)
    study = Study(trainer, config[rounds_key], folder, check)
    for count, trial in enumerate(study.run()):
        progress.say(_line(trial, study))
        if count == 0:
            check_store(plan)
    best = study.best
    start, *ranked = (t.settings | {rounds_key: t.rounds} for t in (study.trials[0], *study.ranked))
    winner, start = trainer.refined(ranked, start)
    verdict, states = trainer.verdict(winner, start), Counter(t.state for t in study.trials)
    check_files(plan, keys)
    is_blend = any(value and value != ranked[0].get(key) for key, value in winner.items())
    counts = ", ".join(f"{count:,} {state}" for state, count in states.items())
    starting = {key: value for key, value in flattened(config).items() if key in search.space}
    tuning = {
        "metric": search.metric,
        "scored_on": search.description,
        "trials": len(study.trials),
        "states": dict(states),
        "resumed_trials": study.recalled,
        "seconds": round(sum(trial.seconds for trial in study.trials), 3),
        "best_trial": best.number,
        "settings": flattened(winner),
        "start": starting | start,
        "against_start": plain(verdict.figures),
        "verdict": verdict.text,
    }
    lines = [
        f"Trial {best.number} won, of {len(study.trials):,} ({counts})."
        + " A blend then did better." * is_blend,
        _spelt(flattened(winner)),
        verdict.text,
        f"The folder's {EXPERIMENT_FILE} trains it again.",
    ]
    text = "".join(f"\n  {line}" for line in "\n".join(lines).splitlines())
    trials = {
        "version": TRIAL_FORMAT_VERSION,
        "metric": search.metric,
        "higher_is_better": search.higher_is_better,
        "smoothing": search.smoothing,
        "best_trial": best.number,
        "start": starting,
        "trials": [plain(asdict(trial)) for trial in study.trials],
    }
    return Searched.of(config, winner, {"tuning": tuning, "search": text}, trials)


def _search_name(plan: Plan, trainer: Trainer, keys: Keys) -> str:
    """A digest of all that decides the trials. The budget does not, so a search can be extended."""
    ignored = dict.fromkeys([*_NOT_DECIDING, *trainer.spec.get("budget", ())])
    own_code = [
        file.read_text(encoding="utf-8") for file in sorted(Path(__file__).parent.glob("*.py"))
    ]
    code = [code_versions(keys.code.values())["digests"], own_code, optuna.__version__]
    deciding = [with_settings(plan.config, ignored), keys.files, code, _outline(trainer.search)]
    return digest(deciding)[:32]


def _outline(search: Search) -> list[Any]:
    return [search.description, search.weights, search.smoothing, search.space, search.first]


def _line(trial: Trial, study: Study) -> str:
    name = f"Trial {trial.number}" + " (resumed)" * (trial.number < study.recalled)
    settings = _spelt(trial.settings) or "the starting settings"
    if trial.error:
        return f"{name} failed: {trial.error} {settings}"
    state = "best so far" if trial is study.best else trial.state
    return f"{name}: {trial.score:.4f} at {trial.rounds:,} rounds, {state}. {settings}"


def _spelt(settings: dict[str, Any]) -> str:
    """As on a command line."""
    words = {True: "true", False: "false", None: "null"}
    return " ".join(
        f"{key}={words[value] if isinstance(value, bool | None) else value}"
        for key, value in settings.items()
    )
