"""What a model's figures on some data rest on, besides its skill."""

from collections.abc import Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from stages.analysis.comparison.giveaways import giveaways
from stages.analysis.comparison.seen import SeenRows, cells_of, overlap, sampled_rows, seen_rows
from stages.analysis.comparison.units import document_hashes, score_hashes
from stages.core.backend import Backend
from stages.core.store import load_value, save_value
from stages.core.types import Dataset, Model, Scores, Targets
from stages.evaluation.host_targets import HostTargets
from stages.model.continuing import InitParams
from stages.model.explain import feature_importance

TRAINED, STOPPED, TUNED = "trained on", "chose its number of rounds on", "was tuned on"
_FOLDER = "audit"
# An outcome among the features takes much of the gain, so it is one of these.
_LEADING_FEATURES = 8


@dataclass(frozen=True)
class Audit:
    """Of one side on one split."""

    seen: dict[str, str] = field(default_factory=dict)
    """By what the model did with them, such as "trained on", how many of these rows."""
    giveaways: dict[str, str] = field(default_factory=dict)
    """By feature, why it may be unknown when ranking."""
    documents: np.ndarray | None = None  # uint64 (queries,)
    scores: np.ndarray | None = None
    """Hashes of each query's, which a run keeps in place of the rows."""


@dataclass(frozen=True)
class RunAudit:
    """What a training run stores for later verdicts."""

    seen: tuple[SeenRows, ...]
    """Its own splits, and all that shaped its `init_model`."""
    splits: dict[str, Audit]


def audit_rows(model: Model, seen: Sequence[SeenRows], data: Dataset, backend: Backend) -> Audit:
    features = _leading_features(model)
    cells, labels = _sample(data, features, backend)
    return Audit(_overlaps(seen, data, backend), giveaways(data.schema, features, cells, labels))


def remembered(
    model: Model, splits: Mapping[str, tuple[Dataset, str | None]], backend: Backend
) -> tuple[SeenRows, ...]:
    """`splits` has each one's data, and what the model did with it."""
    features = _leading_features(model)
    return tuple(
        seen_rows(split, use, data, features, _sample(data, features, backend)[0], backend)
        for split, (data, use) in splits.items()
    )


def audit_training(
    model: Model,
    train: Dataset,
    valid: Dataset | None,
    test: Dataset | None,
    valid_scores: Scores | None,
    test_scores: Scores | None,
    params: InitParams,
    backend: Backend,
    chosen_by: str | None = None,
) -> RunAudit:
    """`chosen_by` says what the validation data did, if more than early stopping."""
    earlier = params.init_model and read_audit(params.init_model)
    inherited = [each for each in earlier.seen if each.use] if earlier else []
    stopped = None if model.best_round is None else STOPPED
    held_out = (
        ("valid", valid, valid_scores, chosen_by or stopped),
        ("test", test, test_scores, None),
    )
    features = _leading_features(model)
    cells, labels = _sample(train, features, backend)
    # Half of the work needs no device, and NumPy lets it run beside the rest.
    with ThreadPoolExecutor(3, "audit") as pool:
        found = pool.submit(giveaways, train.schema, features, cells, labels)
        seen = [seen_rows("train", TRAINED, train, features, cells, backend), *inherited]
        audits, parts = {"train": Audit({TRAINED: all_of(train.targets.queries)})}, {}
        for split, data, scores, use in held_out:
            if data is not None and scores is not None:
                margins = backend.to_host(scores.margins)[0]
                parts[split] = pool.submit(_hashes, data.targets, margins)
                own = {use: all_of(data.targets.queries)} if use else {}
                audits[split] = Audit(_overlaps(seen, data, backend) | own)
                sample = _sample(data, features, backend)[0]
                seen.append(seen_rows(split, use, data, features, sample, backend))
    for split, audit in audits.items():
        hashes = parts[split].result() if split in parts else (None, None)
        audits[split] = Audit(audit.seen, found.result(), *hashes)
    return RunAudit(tuple(seen), audits)


def _hashes(targets: Targets, scores: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    return document_hashes(targets), score_hashes(targets, scores)


def all_of(queries: Sized | None) -> str:
    count = 0 if queries is None else len(queries)
    return f"{count:,} of these {count:,} queries" if count > 1 else "this data"


def tuned() -> str:
    """For `chosen_by`, in a search's winner."""
    return TUNED


def save_audit(audit: RunAudit, folder: Path) -> None:
    save_value(audit, folder)


def read_audit(run: Path, swept_on: str | None = None) -> RunAudit | None:
    """Of a run's folder, or of its model there. None for any other file, or a run of release 0.1.

    `swept_on` is the split by which a sweep ranked this run among its jobs.
    """
    while run.name in ("model.json", "model") and not (run / _FOLDER).is_dir():
        run = run.parent
    if not (run / _FOLDER / "value.json").is_file():
        return None
    audit = load_value(run / _FOLDER, RunAudit)
    if swept_on not in audit.splits:
        return audit
    use, own = "was picked from a sweep on", audit.splits[swept_on]
    seen = tuple(replace(s, use=s.use or use) if s.split == swept_on else s for s in audit.seen)
    own = replace(own, seen=own.seen or {use: all_of(own.scores)})
    return RunAudit(seen, audit.splits | {swept_on: own})


def _overlaps(seen: Sequence[SeenRows], data: Dataset, backend: Backend) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in seen:
        if each.use and each.use not in found and (part := overlap(each, data, backend)):
            found[each.use] = part
    return found


def _leading_features(model: Model) -> list[int]:
    return feature_importance(model).order[:_LEADING_FEATURES].tolist()


def _sample(data: Dataset, features: list[int], backend: Backend) -> tuple[np.ndarray, np.ndarray]:
    """The cells of `features`, and the labels, in the data's `sampled_rows`."""
    rows = np.arange(0, data.targets.rows, sampled_rows(data.targets.rows).step)
    labels = HostTargets.of(data.targets, backend).labels[rows]
    return cells_of(data, rows, features, backend), labels
