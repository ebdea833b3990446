"""Gathers what a report shows of many tries at one problem: a sweep's jobs, or a tuner's trials."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from stages.analysis.report.charts import Plot, scatter
from stages.analysis.report.effects import Effect, effect_of
from stages.analysis.report.rendering import setting, write_page

Plain = Mapping[str, Any]


def write_sweep_report(sweep_folder: Path, path: Path) -> None:
    leaderboard, manifest = (
        json.loads((sweep_folder / f"{name}.json").read_bytes())
        for name in ("leaderboard", "manifest")
    )
    jobs = leaderboard["jobs"]
    scored = [job for job in jobs if job["status"] == "finished" and job["score"] is not None]
    metric = scored[0]["metric"] if scored else "score"
    scored = [job for job in scored if job["metric"] == metric]
    errors = [f"job {job['number']}: {job['error']}" for job in jobs if job["error"]]
    values = {**leaderboard, "doubts": leaderboard["warnings"], "warnings": errors}
    sign = 1 if not scored or scored[0].get("higher_is_better", True) else -1
    values |= {"metric": metric, "effects": _effects(scored, sign)}
    values |= {"scored": scored, "varied": _keys(jobs), "plots": _by_setting(scored)}
    write_page(path, "sweep.html", manifest=manifest, **values)


def trials_of(search: Plain) -> Plain | None:
    """What trials.json holds, with the finished trials ranked and plotted. None without any."""
    sign = -1 if search["higher_is_better"] else 1
    start = search.get("start", {})
    scored = [
        t | {"settings": start | t["settings"]} for t in search["trials"] if t["score"] is not None
    ]
    trials = [trial for trial in scored if trial["state"] == "finished"]
    if not trials:
        return None
    ranked = sorted(trials, key=lambda t: (t["number"] != search["best_trial"], sign * t["score"]))
    leading = accumulate((t["score"] for t in trials), min if sign > 0 else max)
    line = [(trial["number"], best) for trial, best in zip(trials, leading, strict=True)]
    progress = scatter([(t["number"], t["score"]) for t in ranked], line)
    plots = {"progress": progress, "plots": _by_setting(ranked), "effects": _effects(scored, -sign)}
    return {**search, "ranked": ranked, "varied": _keys(ranked), **plots}


def _keys(tries: Sequence[Plain]) -> list[str]:
    return list(dict.fromkeys(key for tried in tries for key in tried["settings"]))


def _tried(tries: Sequence[Plain], key: str) -> list[tuple[str, float]]:
    """Each value of a setting, with its score. One that was left unset has no place on an axis."""
    values = ((tried["settings"].get(key), tried["score"]) for tried in tries)
    return [(setting(value), score) for value, score in values if value is not None]


def _effects(tries: Sequence[Plain], sign: int) -> list[Effect]:
    """`sign` is 1 if a higher score is better. The largest effect comes first."""
    found = []
    for key in _keys(tries):
        pairs = _tried(tries, key)
        texts = [text for text, _ in pairs]
        values = [*map(float, texts)] if all(map(_is_number, texts)) else texts
        found.append(effect_of(key, values, [sign * score for _, score in pairs]))
    return sorted(filter(None, found), key=lambda effect: -effect.share)


def _by_setting(ranked: Sequence[Plain]) -> Iterator[tuple[str, Plot]]:
    for key in _keys(ranked):
        pairs = _tried(ranked, key)
        if len(names := sorted({text for text, _ in pairs})) < 2:
            continue
        if all(map(_is_number, names)):
            yield key, scatter([(float(text), score) for text, score in pairs])
        else:
            yield key, scatter([(names.index(text), score) for text, score in pairs], names=names)


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return math.isfinite(float(text))
    return False
