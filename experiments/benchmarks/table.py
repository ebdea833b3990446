"""Lays results out for a terminal."""

from collections.abc import Sequence
from statistics import mean
from typing import Any

_COLUMNS = {
    "round_ms": ("ms/round", ".3f"),
    "build_ms": ("cuts+pages ms", ".1f"),
    "scoring_ms": ("scoring ms", ".2f"),
    "peak_mb": ("peak MB", ".0f"),
    "leaves": ("leaves", ".1f"),
    "quality": ("NDCG@10/AUC", ".4f"),
}


def aligned(rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """The first `text_columns` are set left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def comparison(results: list[dict[str, Any]]) -> str:
    """A line for each case and trainer, averaged over data seeds, and then the failures."""
    cases: dict[str, dict[str, list[dict[str, Any]]]] = {}
    failures = []
    for result in results:
        case = f"{result['workload']}:{result['scenario']}"
        if "error" in result:
            failures.append(f"{case} {result['trainer']}, seed {result['seed']}: {result['error']}")
        else:
            cases.setdefault(case, {}).setdefault(result["trainer"], []).append(result)
    shown = [key for key in _COLUMNS if any(result.get(key) is not None for result in results)]
    rows = [["case", "trainer", *(_COLUMNS[key][0] for key in shown), "x Rankline"]]
    for case, trainers in cases.items():
        for trainer, runs in trainers.items():
            ours, theirs = _mean(trainers.get("rankline", []), "round_ms"), _mean(runs, "round_ms")
            cells = [_cell(_mean(runs, key), _COLUMNS[key][1]) for key in shown]
            rows.append([case, trainer, *cells, _cell(ours and theirs and theirs / ours, ".2f")])
    return "\n".join([aligned(rows, text_columns=2), *failures])


def _mean(runs: list[dict[str, Any]], key: str) -> float | None:
    values = [run[key] for run in runs if run.get(key) is not None]
    return mean(values) if values else None


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
