"""The Markdown at the top of a run's page in MLflow. Users' text stays text in it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.records.tracking.keys import part_of, storable
from pipelines.records.tracking.outcome import refusals, scores_text, search_verdict, segment_lines

DESCRIPTION = "mlflow.note.content"
# What MLflow's Markdown would make a tag, a link, an emoji, a style or a block of.
_MARKUP = re.compile(
    r"[&<>\[\]*`|\\#~$]|(?<![^\W_])_|_(?![^\W_])|:(?! )|@(?!\d)"
    r"|(?<=www)\.|^[\s+=-]|(?<=\d)[.)](?= )",
    re.IGNORECASE,
)
# What every version of MLflow keeps of a tag.
_LONGEST = 5000
_LONGEST_TEXT = 600
_MOST_JOBS = 10
_MOST_REASONS = 5
_WARNING = "Warning: "


def of_failure(status: str, error: str | None) -> str:
    lines = (error or "Its process ended without finishing.").splitlines()
    return _joined(
        [f"**The run {'failed' if status == 'failed' else 'was killed'}.**"],
        *([_text(line)] for line in lines),
    )


def of_run(summary: Mapping[str, Any], config: Mapping[str, Any]) -> str:
    """The page fades all but the first few lines, so the outcome and the segments lead."""
    comparison = part_of(summary, "comparison", "top_losses")
    segments = "; ".join(segment_lines(summary, config))
    lines = [*_verdict(summary), *search_verdict(summary), *_chosen(summary)]
    if scores := scores_text(summary, config):
        best = summary.get("best_round")
        rounds = f" The best round is {best:,}." if isinstance(best, int) else ""
        if isinstance(blend := summary.get("blend"), str):
            rounds = f" The model is made of {_text(blend)}."
        lines.append(f"{scores}.{rounds}")
    lines[1:1] = [f"Segments: {segments}."] if segments else []
    paragraphs = _led_by_first(lines)
    if comparison:
        guardrails = {
            f"{column}: {name}": found
            for column, metrics in (comparison.get("guardrails") or {}).items()
            for name, found in metrics.items()
        }
        paragraphs.append(_differences(comparison["metrics"] | guardrails, comparison))
    return _joined(*paragraphs)


def of_version(summary: Mapping[str, Any], judged: str) -> str:
    """Describes a registered model, from the summary of the run that judged it."""
    return _joined(*_led_by_first([*_verdict(summary), judged, f"Run {summary['run_id']}."]))


def of_trial(trial: Mapping[str, Any], metric: str, is_winner: bool) -> str:
    if trial["error"]:
        return of_failure("failed", trial["error"])
    outcomes = {
        "pruned": "Dropped early, as it was behind other trials.",
        "out of time": "Stopped early, as the search's time ran out.",
    }
    lead = "The winner." if is_winner else outcomes.get(trial["state"], "Finished.")
    start = "" if trial["number"] else " It has the starting settings."
    score = f"{metric} {trial['score']:.4f} at {trial['rounds']:,} rounds.{start}"
    return _joined(*_led_by_first([lead, score]))


def with_report(description: str, experiment_id: str, run_id: str) -> str:
    """A link under the fade cannot be clicked, so it starts the first line."""
    link = f"[Report]({_page(experiment_id, f'{run_id}/artifacts/report.html')})"
    return _joined([f"{link} · {description}" if description else link])


def of_sweep(leaderboard: Mapping[str, Any], experiment_id: str) -> str:
    jobs = leaderboard["jobs"]
    if not jobs:
        return ""
    best, keys = jobs[0], list(dict.fromkeys(key for job in jobs for key in job["settings"]))
    verdict = "**No job has a score.**"
    if best["status"] == "finished" and best["score"] is not None:
        settings = " ".join(f"{key}={value}" for key, value in best["settings"].items())
        verdict = (
            f"**The best of {len(jobs)} jobs has {_text(best['metric'])} {best['score']:.4f}**: "
            f"{_text(settings)}"
        )
    if unfinished := sum(job["status"] != "finished" for job in jobs):
        verdict += f" ({unfinished} did not finish)"

    def cells(job: Mapping[str, Any]) -> list[str]:
        page = _page(experiment_id, job["run_id"])
        is_scored = job["status"] == "finished" and job["score"] is not None
        return [
            f"[job {job['number']}]({page})" if job["run_id"] else f"job {job['number']}",
            f"{job['score']:.4f}" if is_scored else job["status"],
            *(_text(job["settings"].get(key, "")) for key in keys),
        ]

    heads = ["job", *map(_text, [best["metric"] or "score", *keys])]
    return _joined(
        [verdict],
        *([_text(warning)] for warning in leaderboard["warnings"]),
        _table(heads, [cells(job) for job in jobs[:_MOST_JOBS]]),
    )


def _verdict(summary: Mapping[str, Any]) -> list[str]:
    """Any refusal or promotion, the verdict, doubts of it, what it rests on, and the gate."""
    comparison, reasons = part_of(summary, "comparison", "top_losses"), refusals(summary)
    more = [f"and {len(reasons) - _MOST_REASONS:,} more"] * (len(reasons) > _MOST_REASONS)
    lines = [
        reasons and f"Refused: {'; '.join(reasons[:_MOST_REASONS] + more)}",
        summary.get("promotion"),
        (comparison.get("verdict") or {}).get("text"),
        *(note for note in comparison.get("notes", ()) if note.startswith(_WARNING)),
        comparison.get("basis"),
        (comparison.get("gate") or {}).get("text"),
    ]
    return [line for line in lines if line and line.removeprefix(_WARNING) not in reasons]


def _chosen(summary: Mapping[str, Any]) -> list[str]:
    if ablation := part_of(summary, "ablation", "keep"):
        return [f"Keep: {', '.join(ablation['keep'])}"]
    if not (tuning := part_of(summary, "tuning", "best_trial")):
        return []
    settings = " ".join(f"{key}={value}" for key, value in tuning["settings"].items())
    return [f"Trial {tuning['best_trial']} won, of {tuning['trials']:,}: {settings}"]


def _led_by_first(lines: Sequence[str]) -> list[list[str]]:
    """A paragraph for each line of plain text, with only the first in bold."""
    return [[_text(line) if place else f"**{_text(line)}**"] for place, line in enumerate(lines)]


def _p_value(p_value: float) -> str:
    return f"{p_value:.4f}" if p_value >= 0.0001 else "under 0.0001"


def _differences(metrics: Mapping[str, Any], comparison: Mapping[str, Any]) -> list[str]:
    def number(value: float | None, sign: str = "") -> str:
        return "-" if value is None else f"{value:{sign}.4f}"

    rows = [
        [
            _text(name),
            number(found["model"]),
            number(found["baseline"]),
            number(found["difference"], "+"),
            " to ".join(number(end, "+") for end in found["interval"] or [None]),
            "-" if found["p_value"] is None else _p_value(found["p_value"]),
        ]
        for name, found in metrics.items()
    ]
    interval = f"{100 * comparison['confidence']:g}% interval"
    return _table(["metric", "model", "baseline", "difference", interval, "p-value"], rows)


def _page(experiment_id: str, of_run: str) -> str:
    return f"#/experiments/{experiment_id}/runs/{of_run}?workflowType=machine_learning"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    # The page gives cells no padding.
    head, *lines = (f"| {'&emsp; | '.join(cells)} |" for cells in (heads, *rows))
    return [head, "|" + " --- |" * len(heads), *lines]


def _text(text: str) -> str:
    brief = " ".join(storable(text).split())
    brief = brief if len(brief) <= _LONGEST_TEXT else brief[:_LONGEST_TEXT] + "…"
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", brief)


def _joined(*paragraphs: Sequence[str]) -> str:
    whole = "\n\n".join("\n".join(lines) for lines in paragraphs)
    return whole if len(whole) <= _LONGEST else whole[:_LONGEST].rpartition("\n")[0]
