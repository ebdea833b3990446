"""The Markdown at the top of a run's page in MLflow. Users' text stays text in it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.records.tracking.keys import lead_metric, part_of, storable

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
_MOST_FAILURES = 5


def of_failure(status: str, error: str | None) -> str:
    lines = (error or "Its process ended without finishing.").splitlines()
    return _joined(
        [f"**The run {'failed' if status == 'failed' else 'was killed'}.**"],
        *([_text(line)] for line in lines),
    )


def of_run(summary: Mapping[str, Any], config: Mapping[str, Any]) -> str:
    comparison = part_of(summary, "comparison", "top_losses")
    paragraphs = _verdict(comparison)
    if tuning := part_of(summary, "tuning", "best_trial"):
        won = f"**Trial {tuning['best_trial']} won, of {tuning['trials']:,}**: "
        settings = (
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in tuning["settings"].items()
        )
        paragraphs.append([won + _text(" ".join(settings))])
    if lead := lead_metric(summary, config):
        name = lead.partition(".")[2]
        scores = [
            f"{_text(split)} {values[name]:.4f}"
            for split, values in summary["metrics"].items()
            if isinstance(values, Mapping) and isinstance(values.get(name), float)
        ]
        best = summary.get("best_round")
        rounds = f" The best round is {best:,}." if isinstance(best, int) else ""
        paragraphs += [[f"**{_text(name)}**: {', '.join(scores)}.{rounds}"]] if scores else []
    if comparison:
        interval = f"{100 * comparison['confidence']:g}% interval"
        guardrails = {
            f"{column}: {name}": found
            for column, metrics in (comparison.get("guardrails") or {}).items()
            for name, found in metrics.items()
        }
        paragraphs.append(_differences(comparison["metrics"] | guardrails, "baseline", interval))
    if tuning and tuning["against_start"]:
        found = {tuning["metric"]: tuning["against_start"]}
        paragraphs.append(_differences(found, "trial 0", "interval"))
    return _joined(*paragraphs)


def of_version(summary: Mapping[str, Any]) -> str:
    """Of a registered model, from the summary of the run that judged it."""
    comparison = part_of(summary, "comparison", "top_losses")
    return _joined(*_verdict(comparison), [f"Run {summary['run_id']}."])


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

    report = _page(experiment_id, f"{leaderboard['run_id']}/artifacts/report.html")
    heads = ["job", *map(_text, [best["metric"] or "score", *keys])]
    return _joined(
        [verdict],
        *([_text(warning)] for warning in leaderboard["warnings"]),
        [f"[The report]({report}) plots the score against each setting."],
        _table(heads, [cells(job) for job in jobs[:_MOST_JOBS]]),
    )


def _verdict(comparison: Mapping[str, Any]) -> list[list[str]]:
    """The verdict, what it rests on, the gate, and why that stayed shut."""
    verdict, basis, gate = map(comparison.get, ("verdict", "basis", "gate"))
    paragraphs = [[f"**{_text(verdict['text'])}**"]] if verdict else []
    paragraphs += [[_text(basis)]] if basis else []
    paragraphs += [[f"**{_text(gate['text'])}**"]] if gate else []
    if failures := gate and gate["failures"]:
        lines = [f"- {_text(failure)}" for failure in failures[:_MOST_FAILURES]]
        more = len(failures) - len(lines)
        paragraphs.append(lines + [f"- and {more:,} more"] * bool(more))
    return paragraphs


def _p_value(p_value: float) -> str:
    return f"{p_value:.4f}" if p_value >= 0.0001 else "under 0.0001"


def _differences(metrics: Mapping[str, Any], baseline: str, interval: str) -> list[str]:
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
    return _table(["metric", "model", baseline, "difference", interval, "p-value"], rows)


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
