"""Runs a graph node by node, and keeps each value only until its last reader has run.

A node that the cache holds is not run, and its value is read only if something asks for it.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from typing import Any

from pipelines.cache.entry import DamagedError, opened_entry
from pipelines.cache.folder import Cache
from pipelines.cache.keys import Key, Keys
from pipelines.cache.pack import Pack
from pipelines.cache.rounds import (
    Checkpoint,
    CheckpointWriter,
    RoundDigests,
    RoundHasher,
    find_checkpoint,
)
from pipelines.graph.copies import copy_of
from pipelines.graph.members import loops_of_members
from pipelines.graph.nodes import Graph, Node, RepeatNode, StageNode
from pipelines.graph.progress import Progress
from pipelines.graph.repeat import BoundRepeat, Repeat
from stages.core.content import decode, digest, json_digest
from stages.core.errors import UserError
from stages.core.loop import Drain
from stages.core.rng import Streams
from stages.core.stage import Device
from stages.core.together import Room, allow, is_helper, together

KeptValues = dict[str, tuple[str, Any]]
"""By node, the identity and value that the last run had. Saves a sweep reading them again."""

_ALWAYS_STORED_BYTES = 16 << 20
# A larger value is stored only if it was made more slowly than this, as by parsing text.
_BYTES_A_SECOND_WORTH_STORING = 200e6


@dataclass(frozen=True)
class Outcome:
    """What is remembered of a node once its value is gone."""

    status: str
    seconds: float
    digest: str
    round_digests: dict[str, list[str]] = field(default_factory=dict)
    """For a repeat node, the digest of each round's value of each thing it collects."""
    body_seconds: dict[str, float] = field(default_factory=dict)
    resumed_rounds: int = 0
    excerpts: dict[str, Any] = field(default_factory=dict)
    outline: str | None = None
    """The digest of the value less what may be streamed, if anything may."""
    is_streamed: bool = False

    @property
    def record(self) -> dict[str, Any]:
        """What a run's manifest keeps, and a replay compares."""
        rest = {"rounds": self.round_digests, "outline": self.outline, "streamed": self.is_streamed}
        return {"digest": self.digest} | {key: value for key, value in rest.items() if value}


@dataclass(frozen=True)
class Caching:
    cache: Cache
    checkpoint_seconds: float
    excerpts: Callable[[str, Any], dict[str, Any]]
    """What to keep of a node's value in its entry's header, so that it need not be loaded."""
    kept: KeptValues | None = None


class Runner:
    """Without `caching` it computes every node, and without `keys` it checks no file."""

    def __init__(
        self,
        graph: Graph,
        device: Device,
        streams: Streams,
        progress: Progress | None = None,
        eager: bool = False,
        keys: Keys | None = None,
        caching: Caching | None = None,
    ) -> None:
        self._graph, self._device, self._streams = graph, device, streams
        self._progress, self._eager = progress or Progress(), eager
        self._keys, self._caching = keys, caching
        self._kept = caching.kept if caching else None
        self._values: dict[str, Any] = {}
        self._identities: dict[str, str | None] = {}
        """Unlike a digest, an identity covers uncompared fields too. A value of None has none."""
        self._at_once = 1
        self._lazy: set[str] = set()
        """The nodes whose values cannot be stored. Such a value may read its files at any time."""
        self.outcomes: dict[str, Outcome] = {}
        """The nodes that have given a value so far. A skipped node has none."""
        self.facts: dict[str, Any] = {}
        """What the summary should say of how the graph was run."""

    def advance(self) -> Generator[str, None, None]:
        """Yields each node's name as it finishes. Ask for its `value` before going on.

        Copies, such as folds, run at once if the device has room, and are yielded afterwards. So
        do the loops of members.
        """
        unread = {name: {name} for name in self._graph}
        for name in self._graph:
            for source in self._reads(name):
                unread[source].add(name)

        def visit(names: Iterable[str]) -> Iterator[str]:
            for name in names:
                self._visit(name)
                yield name
                for source in (name, *self._reads(name)):
                    unread[source].remove(name)
                self._values = {n: value for n, value in self._values.items() if unread[n]}

        loops = loops_of_members(self._graph)

        def task_of(name: str) -> str:
            return copy_of(name) or (name if name in loops else "")

        try:
            for are_tasks, names in groupby(self._graph, lambda name: bool(task_of(name))):
                if are_tasks:
                    tasks = [
                        partial(list[str], visit([*own])) for _, own in groupby(names, task_of)
                    ]
                    yield from chain(*together(tasks, self._at_once))
                else:
                    yield from visit(names)
        finally:
            if self._caching:
                self._caching.cache.settle()

    def value(self, name: str) -> Any:
        identity = self._identities[name]
        if identity is None:
            return None
        if name not in self._values and not self._load(name):
            self._produce(name, needs_value=True)
            if self._identities[name] != identity:
                raise UserError(
                    f"{name} gave another value than the cache had recorded for the same inputs. "
                    "Run again; if its stage is not repeatable, mark it @effect."
                )
            return self.value(name)
        return self._values[name]

    def _visit(self, name: str) -> None:
        node = self._graph[name]
        absent = {source for source in node.reads if self._identities[source] is None}
        if isinstance(node, StageNode) and node.is_skipped(absent):
            self._identities[name] = None
            return
        self._produce(name)
        if name in self.outcomes and Room in getattr(node.output, "__mro__", ()):
            allow(room := self.value(name))
            self._at_once = room.at_once

    @property
    def _shown(self) -> Progress:
        return Progress() if is_helper() else self._progress

    def _key(self, name: str, hashed: bool = True) -> Key | None:
        if self._keys is None or self._caching is None or self._keys.never_cached(name):
            return None
        # An eager loop is run for its timings.
        if self._eager and isinstance(self._graph[name], RepeatNode):
            return None
        return self._keys.key(name, self._identities, hashed)

    def _produce(self, name: str, needs_value: bool = False) -> None:
        if self._computed_at_once(name):
            return
        node, key = self._graph[name], self._key(name)
        if key is None or self._caching is None:
            self._compute(name, node, None, None)
            return
        cache = self._caching.cache
        if isinstance(node, StageNode) and self._recall(cache, key, needs_value):
            return
        with cache.building(key):
            began, checkpoint = time.perf_counter(), None
            if isinstance(node, RepeatNode):
                checkpoint = find_checkpoint(cache, key, node, self._device)
                if checkpoint and checkpoint.is_complete:
                    cache.note_use(key)
                    self._use_streams(checkpoint.purposes)
                    self._take_rounds(
                        name, node, checkpoint.drain, checkpoint.rounds, "cached", began
                    )
                    return
            elif self._recall(cache, key, needs_value):
                return
            self._compute(name, node, key, checkpoint)

    def _computed_at_once(self, name: str) -> bool:
        """Runs a stage while its files are being hashed, if no digest could lead to an entry."""
        node = self._graph[name]
        if not (isinstance(node, StageNode) and self._keys and self._keys.reads_files(name)):
            return False
        key = self._key(name, hashed=False)
        if key is None or self._caching is None or self._caching.cache.has_family(key):
            return False
        with self._caching.cache.building(key):
            is_new = not self._caching.cache.has_family(key)
            if is_new:
                self._compute(name, node, key, None)
        if not is_new:
            self._caching.cache.settle()
        return is_new

    def _recall(self, cache: Cache, key: Key, needs_value: bool) -> bool:
        began, header = time.perf_counter(), cache.header(key)
        if header is None or (needs_value and not header["has_value"]):
            return False
        cache.note_use(key)
        self._use_streams(header["purposes"])
        self._identities[key.node] = header["identity"]
        if header["identity"] is not None:
            self.outcomes[key.node] = Outcome(
                "cached",
                time.perf_counter() - began,
                header["digest"],
                excerpts=header["excerpts"],
                outline=header["outline"],
            )
        return True

    def _load(self, name: str) -> bool:
        node, key, identity = self._graph[name], self._key(name), self._identities[name]
        if key is None or self._caching is None or isinstance(node, RepeatNode):
            return False
        if self._kept is not None and self._kept.get(name, [None])[0] == identity:
            self._values[name] = self._kept[name][1]
            return True
        self._forget(name)
        self._caching.cache.settle()
        try:
            with opened_entry(self._caching.cache.path(key)) as entry:
                if entry.header["identity"] != identity or not entry.header["has_value"]:
                    return False
                self._keep(name, entry.value(entry.body(), node.output, self._device))
        except DamagedError as error:
            self._caching.cache.discard(key, error)
            return False
        return True

    def _compute(
        self, name: str, node: Node, key: Key | None, checkpoint: Checkpoint | None
    ) -> None:
        self._forget(name)
        inputs = {source: self.value(source) for source in sorted(self._reads(name))}
        streams = Streams(self._streams.seed)
        if checkpoint:
            self._progress.say(f"Resuming {name} after round {checkpoint.drain.rounds:,}.")
        with self._announced(name, node):
            if isinstance(node, RepeatNode):
                self._repeat(name, node, inputs, streams, key, checkpoint)
            else:
                self._call(name, node, inputs, streams, key)
        self._use_streams(streams.purposes)

    def _call(
        self,
        name: str,
        node: StageNode,
        inputs: Mapping[str, Any],
        streams: Streams,
        key: Key | None,
    ) -> None:
        began = time.perf_counter()
        value = self._evaluate(name, node, inputs, streams)
        self._device.synchronize()
        seconds = time.perf_counter() - began
        # The key waits for the files' digests, so the check covers their hashing too.
        key = self._key(name) if key and key.files else key
        self._check_files(name)
        pack = Pack(self._device)
        packed = pack.add(value, outline=True)
        identity = json_digest(packed.structure) if packed.is_storable else packed.digest
        self._identities[name] = None if value is None else identity
        if not packed.is_storable:
            self._lazy.add(name)
        if (
            key
            and self._caching
            and packed.is_storable
            and _can_rebuild(packed.structure, node, pack)
        ):
            has_value = self._is_worth_storing(node, pack.nbytes, seconds)
            header = {
                "digest": packed.digest,
                "outline": packed.outline,
                "identity": self._identities[name],
                "has_value": has_value,
                "purposes": streams.purposes,
                "excerpts": self._caching.excerpts(name, value),
            }
            content = (packed.structure, pack.arrays) if has_value else (None, {})
            self._caching.cache.put(key, header, *content)
        pack.release()
        if value is not None:
            is_streamed = bool(packed.outline) and not packed.is_storable
            self.outcomes[name] = Outcome(
                "ran", seconds, packed.digest, outline=packed.outline, is_streamed=is_streamed
            )
            self._keep(name, value)

    def _is_worth_storing(self, node: StageNode, size: int, seconds: float) -> bool:
        # Remaking the value may mean remaking its inputs, and an effect must not run twice.
        if self._keys and any(map(self._keys.never_cached, node.reads)):
            return True
        return size <= max(_ALWAYS_STORED_BYTES, seconds * _BYTES_A_SECOND_WORTH_STORING)

    def _repeat(
        self,
        name: str,
        node: RepeatNode,
        inputs: Mapping[str, Any],
        streams: Streams,
        key: Key | None,
        checkpoint: Checkpoint | None,
    ) -> None:
        began = time.perf_counter()
        bound = self._bind(name, node, inputs, streams)
        self._check_files(name)
        hasher = RoundHasher(self._device, feeds_keys=self._caching is not None)
        if key and self._caching:
            cache, seconds = self._caching.cache, self._caching.checkpoint_seconds
            hasher = CheckpointWriter(
                self._device, cache, key, node.rounds, streams.purposes, seconds
            )
        resume = checkpoint.drain if checkpoint else None
        for drain in bound.drains(resume=resume, wants_state=hasher.wants_state):
            if drain.state is not None:
                self._check_files(name)
            hasher.add(drain)
            self._shown.drained(drain)
        self._check_files(name)
        hasher.close(drain)
        self._device.synchronize()
        self._take_rounds(
            *(name, node, drain, hasher.rounds, "ran", began),
            body_seconds={s: spent for s, spent in bound.seconds.items() if s in node.body},
            resumed_rounds=resume.rounds if resume else 0,
        )

    def _reads(self, name: str) -> set[str]:
        return self._graph[name].reads

    def _evaluate(
        self, name: str, node: StageNode, inputs: Mapping[str, Any], streams: Streams
    ) -> Any:
        return node.call(inputs, {Device: self._device, Streams: streams})

    def _bind(
        self, name: str, node: RepeatNode, inputs: Mapping[str, Any], streams: Streams
    ) -> Repeat:
        return BoundRepeat(node, inputs, self._device, streams, self._eager)

    def _take_rounds(
        self,
        name: str,
        node: RepeatNode,
        last: Drain,
        rounds: RoundDigests,
        status: str,
        began: float,
        **details: Any,
    ) -> None:
        seconds, digests = time.perf_counter() - began, rounds.digests
        self.outcomes[name] = Outcome(status, seconds, digest(digests), digests, **details)
        self._identities[name] = rounds.identity
        self._values[name] = node.value(last.collected)

    def _keep(self, name: str, value: Any) -> None:
        self._values[name] = value
        if self._kept is not None:
            self._kept[name] = str(self._identities[name]), value

    def _forget(self, name: str) -> None:
        """Drops a node's old value before its new one is made, so the two are never both held."""
        if self._kept is not None:
            self._kept.pop(name, None)

    def _check_files(self, name: str) -> None:
        if self._keys is not None:
            self._keys.check_files(name)
            self._keys.check_still_unchanged(self._lazy)

    def _use_streams(self, purposes: list[str]) -> None:
        for purpose in purposes:
            self._streams.key(purpose)

    @contextmanager
    def _announced(self, name: str, node: Node) -> Iterator[None]:
        self._shown.node_started(name, node)
        try:
            yield
        except MemoryError as error:
            raise UserError(
                f"{name} ran out of memory ({str(error).rstrip('.') or 'no size given'}). Set or "
                "lower memory.device_limit or memory.host_limit, so that data is streamed, or "
                "lower tree.max_depth or cuts.max_bin."
            ) from None
        finally:
            self._shown.node_ended()


def _can_rebuild(structure: Any, node: StageNode, pack: Pack) -> bool:
    """False if the value holds a class that the stage's return annotation does not lead to."""
    try:
        decode(structure, node.output, lambda name, _: pack.held[name.split()[0]])
    except (ValueError, TypeError):
        return False
    return True
