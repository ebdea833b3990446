"""Runs a pipeline's own graph under a trial's settings, on every split of the search."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pipelines.graph.copies import needed_by
from pipelines.graph.nodes import Edge, Graph, RepeatNode
from pipelines.graph.wiring import build_graph
from pipelines.records.locate import with_located_runs
from pipelines.tuning.values import Values
from stages.core.errors import UserError
from stages.core.loop import Drain, Loop
from stages.core.names import checked_keys, flattened, import_function, suggestion
from stages.core.params import Config, with_settings
from stages.core.search import Search
from stages.core.stage import Device
from stages.core.together import together

_PLACE = "pipeline.search"
_KEYS = ("plan", "curve", "instead", "once", "without", "measured", "room")
_OPTIONAL_KEYS = ("budget", "verdict", "propose", "refine", "winner", "run")
Settings = dict[str, Any]
_PLAN = "search_plan"
ROUNDS_PER_STEP = 20
"""A trial is looked at, and may be stopped, after every so many rounds."""


def peak(curve: np.ndarray, smoothing: float) -> tuple[int, float]:
    """The fewest rounds whose last share, `smoothing`, has the highest mean; and that mean."""
    if smoothing:
        ends, sums = np.arange(1, len(curve) + 1), np.append(0, curve.cumsum())
        starts = (ends * (1 - smoothing)).astype(np.int64)
        curve = (sums[ends] - sums[starts]) / (ends - starts)
    return int(curve.argmax()) + 1, float(curve.max())


class Trainer:
    """Reads the data once. What no trial changes, such as the pages, is made once a split."""

    def __init__(self, config: Config, device: Device) -> None:
        self.spec = spec = checked_keys(_PLACE, config["pipeline"]["search"], _KEYS, _OPTIONAL_KEYS)
        self._config, self._curve = config, Edge.parse(f"{_PLACE}.curve", spec["curve"])
        self.rounds_key: str = config["pipeline"]["nodes"][self._curve.node]["repeat"]
        unread = dict.fromkeys(spec["without"])
        self._nodes = {**config["pipeline"]["nodes"], _PLAN: spec["plan"]}
        graph, seed = self._graph({})
        self.search: Search = Values(device, unread).get(_PLAN, graph, seed)
        known = flattened(config)
        for key in self.search.space:
            if key not in known:
                raise UserError(
                    f"The search varies the unknown key {key}. {suggestion(key, known)}"
                )
        self._splits = []
        for split in self.search.splits:
            given = {node: getattr(split, field) for node, field in spec["instead"].items()}
            self._splits.append(values := Values(device, unread | given))
            for name in spec["once"]:
                values.settle(name, graph, seed)
        self.at_once: int = self._splits[0].get(spec["room"], graph, seed).at_once
        """How many models the device has room for."""
        self._check_space()
        # Each trial builds the graph anew, so it leaves out what no trial reads.
        self._curve_nodes = self._leading_to([self._curve.node], graph)
        self._nodes = self._leading_to(np.atleast_1d(spec["measured"]).tolist(), graph)

    def curves(self, settings: Mapping[str, Any], rounds: int) -> Iterator[list[float]]:
        """The metric after each round so far, as the mean over the splits, a step at a time."""
        graph, seed = self._graph({**settings, **self.search.fixed}, curve_only=True)
        name, (tap,) = self._curve.node, self._curve.fields
        node = graph[name]
        assert isinstance(node, RepeatNode)
        # Only the winner's trees are ever needed, and its own run grows them again.
        node = replace(node, collect={tap: node.collect[tap]})
        loops = [values.bind(node, name, graph, seed).loop for values in self._splits]
        curve: list[float] = []

        def step(loop: Loop, end: int) -> list[float]:
            # The buffers still hold the last step's state, so none is restored.
            *_, last = loop.run(end, resume=Drain(len(curve), {tap: []}, {}))
            return [means[self.search.metric] for means in last.collected[tap]]

        while len(curve) < rounds:
            end = min(rounds, len(curve) + ROUNDS_PER_STEP)
            steps = together([partial(step, loop, end) for loop in loops], self.at_once)
            curve += np.average(steps, axis=0, weights=self.search.weights).tolist()
            if not np.isfinite(curve[-1]):
                raise UserError(f"{self.search.metric} is not finite after round {end}.")
            yield curve

    def best_rounds(self, settings: Mapping[str, Any], most: int) -> int:
        """Found as a trial's are. Without patience, `most`."""
        search, rounds = self.search, most
        sign = 1 if search.higher_is_better else -1
        for curve in self.curves(settings, most) if search.patience else ():
            rounds, _ = peak(sign * np.array(curve), search.smoothing)
            if len(curve) - rounds >= search.patience:
                break
        return rounds

    def measure_all(self, trials: Sequence[Mapping[str, Any]]) -> list[list[Any]]:
        """For each trial's settings, and then by split, what is `measured` of a whole training."""
        graphs = [self._graph({**settings, **self.search.fixed}) for settings in trials]
        tasks = [partial(self._measured, values, *g) for g in graphs for values in self._splits]
        results = iter(together(tasks, self.at_once))
        return [[next(results) for _ in self._splits] for _ in trials]

    def refined(self, trials: Sequence[Settings], start: Settings) -> tuple[Settings, Settings]:
        """The winner and what it is tested against, from the trials' settings, the best first."""
        if not self.spec.get("refine"):
            return trials[0], start
        refine = import_function(f"{_PLACE}.refine", self.spec["refine"])
        return refine(self.search, trials, start, self.measure_all, self.best_rounds, self._config)

    def verdict(self, winner: Mapping[str, Any], start: Mapping[str, Any]) -> Any:
        judge = import_function(f"{_PLACE}.verdict", self.spec.get("verdict"))
        measured = self.measure_all([winner] if start == winner else [winner, start])
        return judge(measured[0], measured[-1], self.search)

    def _measured(self, values: Values, graph: Graph, seed: int) -> Any:
        """The value of one node, or a tuple of those of several."""
        values = values.fork(self._curve.node, graph, seed)
        if isinstance(names := self.spec["measured"], str):
            return values.get(names, graph, seed)
        return tuple(values.get(name, graph, seed) for name in names)

    def _check_space(self) -> None:
        """A setting that only shared nodes read would be drawn in vain, yet change the winner."""
        nodes, shared = self._config["pipeline"]["nodes"], [*self.spec["instead"]]
        for key in self.search.space:
            section = key.partition(".")[0]
            is_shared = any(section in np.atleast_1d(nodes[n].get("params", [])) for n in shared)
            if is_shared or key in (self.rounds_key, *self.search.fixed):
                raise UserError(
                    f"The search cannot vary {key}: its trials share their data and metric, and "
                    "find their own rounds. Remove it from the space."
                )

    def _leading_to(self, names: list[str], graph: Graph) -> dict[str, Any]:
        needed = needed_by(graph, names)
        return {name: node for name, node in self._nodes.items() if name in needed}

    def _graph(self, settings: Mapping[str, Any], curve_only: bool = False) -> tuple[Graph, int]:
        config = with_settings(self._config, settings)
        locate = partial(with_located_runs, config=config)
        nodes = self._curve_nodes if curve_only else self._nodes
        members = None if curve_only else config["pipeline"].get("members")
        graph = build_graph(nodes, config, prepare=locate, members=members)
        return graph, config.get("seed", 0)
