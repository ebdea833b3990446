"""What can be measured: a workload under a scenario, and the options that both commands take."""

import argparse
from collections.abc import Collection
from dataclasses import dataclass

from experiments.benchmarks.workloads import KNOB_WORKLOADS, WORKLOADS, Workload

MAX_BIN = 256
TOP_PAIRS = 32
NDCG_CUTOFF = 10
QUANTILE = 0.9
_WORKLOADS = WORKLOADS | KNOB_WORKLOADS


@dataclass(frozen=True)
class Scenario:
    """Settings under XGBoost's names."""

    max_depth: int = 8
    max_leaves: int = 0
    grow_policy: str = "depthwise"
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    validates: bool = False
    row_factor: int = 1
    max_bin: int = MAX_BIN
    sampled_pairs: int = 0
    """For each row, in place of the top pairs."""
    monotone_constraints: tuple[int, ...] = ()
    interaction_constraints: tuple[tuple[int, ...], ...] = ()


SCENARIOS = {
    "plain": Scenario(),
    "validation": Scenario(validates=True),
    "subsample": Scenario(subsample=0.5),
    "colsample": Scenario(colsample_bytree=0.25),
    "lossguide": Scenario(grow_policy="lossguide", max_leaves=255, max_depth=0),
    "depth12": Scenario(max_depth=12),
    "rows10x": Scenario(row_factor=10),
}
KNOB_SCENARIOS = {
    **{f"bins{bins}": Scenario(max_bin=bins) for bins in (16, 1024, 4096)},
    "depth3": Scenario(max_depth=3),
    "leaves2550": Scenario(grow_policy="lossguide", max_leaves=2550, max_depth=0),
    "sampled-pairs": Scenario(sampled_pairs=4),
    "monotone": Scenario(monotone_constraints=(1, -1) * 4),
    "interactions": Scenario(
        interaction_constraints=tuple(tuple(range(first, first + 16)) for first in (0, 16, 32, 48))
    ),
}
_SCENARIOS = SCENARIOS | KNOB_SCENARIOS


@dataclass(frozen=True)
class Case:
    workload: str
    scenario: str
    seed: int = 0

    @property
    def settings(self) -> Scenario:
        return _SCENARIOS[self.scenario]

    def shape(self, rows: int | None) -> Workload:
        workload = _WORKLOADS[self.workload]
        return workload.with_rows((rows or workload.rows) * self.settings.row_factor)


def add_case_options(parser: argparse.ArgumentParser, default: list[str]) -> None:
    parser.add_argument(
        "--cases",
        nargs="+",
        type=_parse_cases,
        default=[_parse_cases(text) for text in default],
        metavar="WORKLOAD[:SCENARIO,...]",
        help=f"workloads: {', '.join(_WORKLOADS)}; scenarios: {', '.join(_SCENARIOS)}, or all",
    )
    parser.add_argument("--rows", type=positive, help="training rows, instead of the workload's")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--threads", type=positive, help="CPU threads; default: every core")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def _parse_cases(text: str) -> list[Case]:
    workload, _, listed = text.partition(":")
    scenarios = list(SCENARIOS) if listed == "all" else (listed or "plain").split(",")
    return [Case(_known(workload, _WORKLOADS), _known(name, _SCENARIOS)) for name in scenarios]


def _known(name: str, names: Collection[str]) -> str:
    if name not in names:
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(names)}")
    return name
