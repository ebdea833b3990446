"""Reports on many tries at one problem: a sweep's jobs, and a tuner's trials."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from stages.analysis.report import layout
from stages.analysis.report.charts import scatter
from stages.analysis.report.comparison import p_value, setting_text
from stages.analysis.report.layout import figure, figures, hint, number, section
from stages.analysis.report.markup import Markup, table

Plain = Mapping[str, Any]
_TRIALS_SHOWN = 10


def write_sweep_report(sweep_folder: Path, path: Path) -> None:
    leaderboard, manifest = (
        json.loads((sweep_folder / f"{name}.json").read_bytes())
        for name in ("leaderboard", "manifest")
    )
    jobs = leaderboard["jobs"]
    scored = [job for job in jobs if job["status"] == "finished" and job["score"] is not None]
    metric = scored[0]["metric"] if scored else "score"
    scored = [job for job in scored if job["metric"] == metric]
    keys = _keys(jobs)
    rows = [
        [
            f"job {job['number']}",
            number(job["score"]) if job["status"] == "finished" else job["status"],
            *(job["settings"].get(key, "-") for key in keys),
            (job["run_id"] or "-")[:8],
        ]
        for job in jobs
    ]
    errors = [f"job {job['number']}: {job['error']}" for job in jobs if job["error"]]
    body = [
        _sweep_verdict(jobs, scored),
        layout.warnings([*leaderboard["warnings"], *errors]),
        section("Score against each setting", figures(_by_setting(metric, scored))),
        section("Leaderboard", table(["", metric, *keys, "run"], rows)),
    ]
    layout.write_page(
        path, f"Rankline sweep {leaderboard['run_id'][:8]}", [manifest["sweep"]], body
    )


def tuning_verdict(tuning: Plain) -> tuple[str, str]:
    """A headline and what qualifies it."""
    found, trial = tuning.get("against_start"), tuning["best_trial"]
    if trial == 0 or not found:
        winner = "the starting settings win" if trial == 0 else f"trial {trial} wins"
        return f"Of {tuning['trials']:,} trials, {winner}.", ""
    headline = (
        f"Tuning moved {tuning['metric']} from {number(found['baseline'])} to "
        f"{number(found['model'])}, in trial {trial} of {tuning['trials']:,}."
    )
    detail = f"Scored on {tuning['scored_on']}, which chose the winner and so flatters it."
    if found.get("interval"):
        low, high = (number(end, "+.4f") for end in found["interval"])
        detail += f" The interval is {low} to {high}, with p-value {p_value(found['p_value'])}."
    return headline, detail


def tuning_sections(search: Plain) -> list[str]:
    """`search` is what trials.json holds."""
    metric, sign = search["metric"], -1 if search["higher_is_better"] else 1
    trials = [t for t in search["trials"] if t["state"] == "finished" and t["score"] is not None]
    if not trials:
        return []
    ranked = sorted(trials, key=lambda t: (t["number"] != search["best_trial"], sign * t["score"]))
    leading = list(accumulate((t["score"] for t in trials), min if sign > 0 else max))
    progress = scatter(
        f"{metric} by trial",
        "trial",
        [(t["number"], t["score"]) for t in ranked],
        line=[(trial["number"], best) for trial, best in zip(trials, leading, strict=True)],
    )
    keys = _keys(ranked)
    rows = [
        [
            f"trial {trial['number']}",
            number(trial["score"]),
            number(trial["rounds"], ","),
            *(_brief(trial["settings"].get(key, "-")) for key in keys),
        ]
        for trial in ranked[:_TRIALS_SHOWN]
    ]
    remark = "Trial 0 has the starting settings."
    if others := len(search["trials"]) - len(trials):
        remark += f" {others:,} trials were dropped early or failed, and are left out."
    drawn = [
        figure(metric, "by trial, and the best so far", progress),
        *_by_setting(metric, ranked),
    ]
    return [
        section(
            "Best trials",
            hint(remark),
            table(["", metric, "rounds", *keys], rows),
        ),
        section("Score against each setting", figures(drawn)),
    ]


def _sweep_verdict(jobs: Sequence[Plain], scored: Sequence[Plain]) -> Markup:
    unfinished = sum(job["status"] != "finished" for job in jobs)
    lost = f"{unfinished:,} of {len(jobs):,} jobs did not finish." if unfinished else None
    if not scored:
        return layout.verdict("No job has a score.", [lost])
    best, *rest = scored
    settings = " ".join(f"{key}={value}" for key, value in best["settings"].items())
    headline = f"The best of {len(jobs):,} jobs has {best['metric']} {best['score']:.4f}."
    others = rest and f"The next has {rest[0]['score']:.4f}, and the last {rest[-1]['score']:.4f}."
    winner = f"Job {best['number']}, run {best['run_id'][:8]}: {settings}"
    return layout.verdict(headline, [winner, others or None, lost])


def _keys(tries: Sequence[Plain]) -> list[str]:
    return list(dict.fromkeys(key for tried in tries for key in tried["settings"]))


def _by_setting(metric: str, ranked: Sequence[Plain]) -> Iterator[Markup]:
    for key in _keys(ranked):
        pairs = [(t["settings"][key], t["score"]) for t in ranked if key in t["settings"]]
        texts = [setting_text(value) for value, _ in pairs]
        if len(set(texts)) < 2:
            continue
        names = None
        if None in (places := [*map(_as_number, texts)]):
            names = sorted(set(texts))
            places = [*map(names.index, texts)]
        points = [(place or 0, score) for place, (_, score) in zip(places, pairs, strict=True)]
        yield figure(key, f"against {metric}", scatter(f"{metric} by {key}", key, points, names))


def _as_number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def _brief(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else setting_text(value)
