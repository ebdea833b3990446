"""Computes a recorded run again with the cache off, and says whether the results are the same.

    rankline replay RUN [device=cpu] [data.train=MOVED] [allow=MODULE,...]

RUN is a run's id, a prefix of one, or its folder. `home` and `tracking.uri` say where to look for
it. `allow` names your own modules that the run may import.

A run of this release must match in every stage and round, and a run of another release in its
trees and metrics. The exit status is 0 only if it does.
"""

import copy
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pipelines import RELEASE
from pipelines.cache.files import file_digest, files_by_name
from pipelines.graph.nodes import Graph, Node, stages_of
from pipelines.graph.progress import Progress
from pipelines.graph.trust import check_names
from pipelines.job import RUN_FORMAT_VERSION, make_runner
from pipelines.other_releases import different_results, held_pipeline, recorded_results
from pipelines.records.locate import locate_run
from pipelines.records.provenance import library_versions
from pipelines.records.report import Findings
from pipelines.runner.plan import plan_run
from pipelines.runner.runner import Outcome, Runner
from stages.core.errors import UserError
from stages.core.names import first_few, flattened, mapping_at
from stages.core.params import source_keys
from stages.core.rng import Streams
from stages.core.store import read_json
from stages.core.stored_config import read_config
from stages.core.trust import allowing_only

_MOST_NAMED = 5
_LOOKUP_KEYS = ("home", "tracking.uri")


@dataclass(frozen=True)
class Verdict:
    """What a replay found. `difference` is None if the run replays."""

    run_id: str
    device: str
    recorded_device: str
    stages: int
    rounds: int
    """How many of each were equal."""
    difference: str | None = None
    causes: tuple[str, ...] = ()
    is_of_this_release: bool = True

    def __str__(self) -> str:
        if self.difference:
            lines = [f"Run {self.run_id} does not replay: {self.difference}.", *self.causes]
            return "\n  ".join(lines)
        start = f"Run {self.run_id}, recorded on {self.recorded_device}, replays on {self.device}"
        if self.is_of_this_release:
            return f"{start}: all {self.stages} stages and {self.rounds} rounds have equal digests."
        return f"{start}: it is of another release, and its trees and metrics are equal."


def replay(
    run: str,
    overrides: Mapping[str, Any] | None = None,
    allow: Collection[str] = (),
    progress: Progress | None = None,
) -> Verdict:
    """`overrides` are by dotted key. `allow` names the modules outside Rankline that may load."""
    overrides, progress = dict(overrides or {}), progress or Progress()
    home, uri = (overrides.pop(key, None) for key in _LOOKUP_KEYS)
    folder = locate_run(run, home or "runs", uri)
    home = home or (folder.parent if Path(run).expanduser().is_dir() else "runs")
    manifest = _finished_manifest(folder)
    recorded = read_config(folder)
    is_of_this_release = manifest.get("release") == RELEASE
    pipeline = mapping_at("pipeline", recorded.get("pipeline"))
    if is_of_this_release:
        pipeline = {**pipeline, "report": None}
    else:
        recorded_results(folder)  # Refuses, before any work, a run that has none.
        pipeline = held_pipeline(pipeline)
    config = _config(recorded | {"pipeline": pipeline}, overrides)
    config |= {"home": str(Path(home).expanduser().resolve()), "tracking": {"uri": uri}}
    check_names(config["pipeline"], allow)
    with allowing_only(allow):
        comparison, where = _comparison_where_it_works(config, manifest, progress)
        with _working_in(where):
            if is_of_this_release:
                difference = comparison.first_different_stage(progress)
            else:
                difference = comparison.first_different_result(folder, progress)
    causes = [*_changed_settings(recorded, config, overrides), *comparison.causes()]
    if altered := _altered_files(folder, manifest):
        fault = f"its folder's {first_few(altered, _MOST_NAMED)} changed after it was written"
        difference, causes = (
            (difference, [f"record: {fault}", *causes]) if difference else (fault, [])
        )
    elif difference and not causes:
        causes = ["No change of data, code, libraries or settings was found."]
    return Verdict(
        str(manifest["run_id"]),
        comparison.device.name,
        str(manifest["device"]),
        comparison.stages,
        comparison.rounds,
        difference,
        tuple(causes if difference else ()),
        is_of_this_release,
    )


class _Comparison:
    """Runs a recorded config again, and compares what it gives with the run's manifest."""

    def __init__(self, config: dict[str, Any], manifest: dict[str, Any]) -> None:
        plan = plan_run(config)
        self._plan, self.device, self._manifest = plan, plan.open_device(), manifest
        self._keys = plan.keys(self.device)
        self._streams = Streams(plan.settings.seed)
        self._reached: list[str] = []
        self._streamed: list[str] = []
        self.stages = self.rounds = 0

    def first_different_result(self, folder: Path, progress: Progress) -> str | None:
        runner, report, found = self._runner(progress), self._plan.report, Findings()
        for name in runner.advance():
            self._reached.append(name)
            if name in runner.outcomes:
                report.take(name, partial(runner.value, name), {}, found)
        return next(different_results(folder, report.summary(found), found.curves), None)

    def first_different_stage(self, progress: Progress) -> str | None:
        recorded = self._manifest["stages"]
        if strays := recorded.keys() - self._plan.graph.keys():
            return f"stage {min(strays)} is in its manifest but not in its graph"
        graph, runner = self._plan.graph, self._runner(progress)
        for name in runner.advance():
            self._reached.append(name)
            outcome, expected = runner.outcomes.get(name), recorded.get(name)
            if (outcome is None and expected is None) or _is_per_machine(graph[name]):
                continue
            if outcome is None or expected is None:
                return f"stage {name} is {'no longer' if outcome else 'now'} skipped"
            if round := _first_different_round(outcome, expected.get("rounds", {})):
                return f"stage {name} first differs in {round}"
            if not self._is_as_recorded(name, outcome, expected):
                return f"stage {name} is the first to differ"
            self.stages += 1
            self.rounds += max(map(len, outcome.round_digests.values()), default=0)
        if not self.stages:
            return "it has no stage that can be compared"
        if self._streamed_other_files():
            return "the files that were streamed have changed"
        return "its random streams differ" if self._changed_streams() else None

    def _runner(self, progress: Progress) -> Runner:
        graph = _without_effects(self._plan.graph)
        return make_runner(
            self._plan, graph, self.device, self._streams, progress, False, self._keys
        )

    def _is_as_recorded(self, name: str, outcome: Outcome, expected: Mapping[str, Any]) -> bool:
        """What either side streamed is judged by its files, and by the stages that read it."""
        if "outline" not in expected or not (outcome.is_streamed or expected.get("streamed")):
            return outcome.digest == expected["digest"]
        self._streamed.append(name)
        return outcome.outline == expected["outline"]

    def _streamed_other_files(self) -> bool:
        then, now = (
            sorted(digest for name in self._streamed for digest in files.get(name, {}).values())
            for files in (self._manifest.get("inputs", {}), self._keys.files)
        )
        return then != now

    def causes(self) -> Iterator[str]:
        """What has changed, of all that the stages up to the difference depend on."""
        manifest, code = self._manifest, [self._keys.code[name] for name in self._reached]
        if "inputs" in manifest:
            then, now = (
                {path: d for name in self._reached for path, d in files.get(name, {}).items()}
                for files in (manifest["inputs"], self._keys.files)
            )
            changed = [path for path in now if now[path] not in then.values()]
            if changed := changed or [path for path in then if then[path] not in now.values()]:
                is_code = all(path.endswith(".py") for path in changed)
                yield f"{'input' if is_code else 'data'} changed: {first_few(changed, _MOST_NAMED)}"
        files = manifest["code"].get("files", {})
        edited = {f for used in code for f, digest in used.files.items() if files.get(f) != digest}
        if (release := manifest.get("release", "0.1")) != RELEASE:
            yield f"release changed: {release} is now {RELEASE}; see CHANGELOG.md"
            edited = {file for file in edited if not file.startswith(("pipelines/", "stages/"))}
        if files and edited:
            yield f"code changed: {first_few(sorted(edited), _MOST_NAMED)}"
        for library, version in library_versions(code).items():
            if (former := manifest["libraries"].get(library, version)) != version:
                yield f"library changed: {library} {former} is now {version}"
        if self._changed_streams():
            yield f"random streams changed: the run's were {manifest['rng']}"

    def _changed_streams(self) -> bool:
        then, now = self._manifest["rng"], self._streams.state()
        keys_differ = any(then["keys"].get(name, key) != key for name, key in now["keys"].items())
        return keys_differ or any(then[part] != now[part] for part in ("generator", "seed"))


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    """The record chooses `folder`, so a relative entry of the import path must not follow."""
    searched, sys.path[:] = list(sys.path), map(os.path.abspath, list(sys.path))
    try:
        with chdir(folder):
            yield
    finally:
        sys.path[:] = searched


def _finished_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_json(folder / "manifest.json")
    if (version := manifest.get("version")) != RUN_FORMAT_VERSION:
        raise UserError(f"{folder} has format version {version}; upgrade Rankline.")
    if (status := manifest.get("status")) != "finished":
        raise UserError(f"Only a finished run can be replayed, and {folder} is {status}.")
    if lacking := {"run_id", "device", "code", "libraries", "rng", "stages"} - manifest.keys():
        raise UserError(f"{folder / 'manifest.json'} is damaged: it lacks {min(lacking)}.")
    return manifest


def _config(recorded: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The record less what belongs to its machine: the back end and the cluster."""
    config = copy.deepcopy(recorded)
    pipeline = config["pipeline"]
    config.pop("cluster", None)
    backend = pipeline["backend"] = dict(mapping_at("pipeline.backend", pipeline.get("backend")))
    backend["params"] = source_keys(backend.get("params"))
    for key in backend["params"]:
        config.pop(key, None)
    for key, value in overrides.items():
        *sections, name = key.split(".")
        if sections == ["cluster"] and not pipeline.get("workers"):
            raise UserError(f"The run was made without a cluster, and replays so. Remove {key}.")
        level = config
        for section in sections:
            level = level.setdefault(section, {})
            mapping_at(section, level)
        level[name] = value
    return config


def _comparison_where_it_works(
    config: dict[str, Any], manifest: dict[str, Any], progress: Progress
) -> tuple[_Comparison, str]:
    """The comparison, and the directory from which the config's relative paths lead to files."""
    try:
        return _Comparison(config, manifest), os.getcwd()
    except UserError:
        where = str(manifest.get("working_directory"))
        if not os.path.isdir(where) or os.path.samefile(where, "."):
            raise
    with _working_in(where):
        comparison = _Comparison(config, manifest)
    progress.say(f"Reading relative paths from {where}, where the run was made.")
    return comparison, where


def _without_effects(graph: Graph) -> Graph:
    kept: Graph = {}
    for name, node in graph.items():
        if node.reads <= kept.keys() and not any(s.has_effect for s in stages_of(node).values()):
            kept[name] = node
    return kept


def _is_per_machine(node: Node) -> bool:
    return any(hasattr(stage.function, "is_per_machine") for stage in stages_of(node).values())


def _first_different_round(outcome: Outcome, recorded: Mapping[str, list[str]]) -> str | None:
    now = outcome.round_digests
    differing = [
        (round, name)
        for name in now.keys() | recorded.keys()
        for round, (a, b) in enumerate(zip_longest(now.get(name, []), recorded.get(name, [])))
        if a != b
    ]
    return "round {} ({})".format(*min(differing)) if differing else None


def _changed_settings(
    recorded: Mapping[str, Any], config: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Iterator[str]:
    then, machine = flattened(recorded), config["pipeline"]["backend"]["params"]
    for key, value in overrides.items():
        if key.partition(".")[0] not in (*machine, "cluster") and then.get(key) != value:
            yield f"setting changed: {key} was {then.get(key)}, and is now {value}"


def _altered_files(folder: Path, manifest: Mapping[str, Any]) -> list[str]:
    present = files_by_name(folder)
    return [
        name
        for name, digest in manifest.get("files", {}).items()
        if name not in present or file_digest(present[name]) != digest
    ]


def main(words: Sequence[str]) -> None:
    from pipelines.config.composing import override_values
    from pipelines.records.terminal import TerminalProgress, as_command

    if not words or {"-h", "--help"} & set(words):
        print(__doc__)
        sys.exit(0 if words else 2)
    run, *words = words
    allowances = [word for word in words if word.startswith("allow=")]
    allow = [
        m.strip() for word in allowances for m in word.partition("=")[2].strip("[]").split(",")
    ]
    with as_command():
        overrides = override_values([word for word in words if word not in allowances])
        verdict = replay(run, overrides, allow, TerminalProgress())
    print(verdict)
    sys.exit(1 if verdict.difference else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
