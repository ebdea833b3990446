"""Runs a graph node by node, and keeps each value only until its last reader has run.

A node that the cache holds is not run, and its value is read only if something asks for it.
"""

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pipelines.cache.entry import DamagedError, Pack, opened_entry
from pipelines.cache.folder import Cache
from pipelines.cache.keys import Key, Keys
from pipelines.cache.rounds import CheckpointingJournal, Journal, Rounds, Saved, find_rounds
from pipelines.content import decode, digest, json_digest
from pipelines.errors import UserError
from pipelines.graph import Graph, Node, RepeatNode, StageNode
from pipelines.loop import Drain
from pipelines.repeat import BoundRepeat, Repeat
from pipelines.rng import Streams
from pipelines.stage import Device

Kept = dict[str, tuple[str, Any]]
"""By node, the identity and value that the last run had. Saves a sweep reading them again."""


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


@dataclass(frozen=True)
class Caching:
    cache: Cache
    checkpoint_seconds: float
    excerpts: Callable[[str, Any], dict[str, Any]]
    """What to keep of a node's value in its entry's header, so that it need not be loaded."""
    kept: Kept | None = None


class Progress:
    """Hears how a run is going. This one tells nobody."""

    def say(self, message: str) -> None: ...

    def node_started(self, name: str, node: Node) -> None: ...

    def drained(self, drain: Drain) -> None: ...

    def node_ended(self) -> None: ...


class Runner:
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
        self.outcomes: dict[str, Outcome] = {}
        """The nodes that have given a value so far. A skipped node has none."""
        self.facts: dict[str, Any] = {}
        """What the summary should say of how the graph was run."""

    def run(self) -> Iterator[tuple[str, Any]]:
        """Yields each node's name and value as it finishes."""
        for name in self.advance():
            yield name, self.value(name)

    def advance(self) -> Generator[str, None, None]:
        """Yields each node's name as it finishes. Ask for its `value` before going on."""
        last_reader = {name: name for name in self._graph} | {
            source: name for name in self._graph for source in self._reads(name)
        }
        for name, node in self._graph.items():
            absent = {source for source in node.reads if self._identities[source] is None}
            if isinstance(node, StageNode) and node.is_skipped(absent):
                self._identities[name] = None
            else:
                self._produce(name)
            yield name
            self._values = {n: value for n, value in self._values.items() if last_reader[n] != name}

    def value(self, name: str) -> Any:
        identity = self._identities[name]
        if identity is None:
            return None
        if name not in self._values and not self._load(name):
            self._produce(name)
            if self._identities[name] != identity:
                raise UserError(
                    f"{name} gave another value than the cache had recorded for the same inputs. "
                    "Run again; if its stage is not repeatable, mark it @effect."
                )
            return self.value(name)
        return self._values[name]

    def _key(self, name: str) -> Key | None:
        if self._keys is None or self._caching is None or self._keys.never_cached(name):
            return None
        # An eager loop is run for its timings.
        if self._eager and isinstance(self._graph[name], RepeatNode):
            return None
        return self._keys.key(name, self._identities)

    def _produce(self, name: str) -> None:
        node, key = self._graph[name], self._key(name)
        if key is None or self._caching is None:
            self._compute(name, node, None, None)
            return
        cache = self._caching.cache
        if isinstance(node, StageNode) and self._recall(cache, key):
            return
        with cache.building(key):
            began, saved = time.perf_counter(), None
            if isinstance(node, RepeatNode):
                saved = find_rounds(cache, key, node, self._device)
                if saved and saved.is_complete:
                    cache.note_use(key)
                    self._use_streams(saved.purposes)
                    self._take_rounds(name, node, saved.drain, saved.rounds, "cached", began)
                    return
            elif self._recall(cache, key):
                return
            self._compute(name, node, key, saved)

    def _recall(self, cache: Cache, key: Key) -> bool:
        began, header = time.perf_counter(), cache.header(key)
        if header is None:
            return False
        cache.note_use(key)
        self._use_streams(header["purposes"])
        self._identities[key.node] = header["identity"]
        if header["identity"] is not None:
            self.outcomes[key.node] = Outcome(
                "cached", time.perf_counter() - began, header["digest"], excerpts=header["excerpts"]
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
        try:
            with opened_entry(self._caching.cache.path(key)) as entry:
                if entry.header["identity"] != identity:
                    return False
                self._keep(name, entry.value(entry.body(), node.output, self._device))
        except DamagedError as error:
            self._caching.cache.discard(key, error)
            return False
        return True

    def _compute(self, name: str, node: Node, key: Key | None, saved: Saved | None) -> None:
        self._forget(name)
        inputs = {source: self.value(source) for source in sorted(self._reads(name))}
        streams = Streams(self._streams.seed)
        if saved:
            self._progress.say(f"Resuming {name} after round {saved.drain.rounds:,}.")
        with self._announced(name, node):
            if isinstance(node, RepeatNode):
                self._repeat(name, node, inputs, streams, key, saved)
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
        self._check_files(name)
        if self._caching is None:
            content = identity = digest(value, self._device)
        else:
            pack = Pack(self._device)
            packed = pack.add(value)
            content = packed.digest
            identity = json_digest(packed.structure) if packed.is_storable else content
            if key and packed.is_storable and _can_rebuild(packed.structure, node, pack):
                header = {
                    "digest": content,
                    "identity": None if value is None else identity,
                    "purposes": streams.purposes,
                    "excerpts": self._caching.excerpts(name, value),
                }
                self._caching.cache.put(key, header, packed.structure, pack.arrays)
            pack.release()
        self._identities[name] = None if value is None else identity
        if value is not None:
            self.outcomes[name] = Outcome("ran", seconds, content)
            self._keep(name, value)

    def _repeat(
        self,
        name: str,
        node: RepeatNode,
        inputs: Mapping[str, Any],
        streams: Streams,
        key: Key | None,
        saved: Saved | None,
    ) -> None:
        began = time.perf_counter()
        bound = self._bind(name, node, inputs, streams)
        self._check_files(name)
        journal = Journal(self._device, feeds_keys=self._caching is not None)
        if key and self._caching:
            cache, seconds = self._caching.cache, self._caching.checkpoint_seconds
            journal = CheckpointingJournal(
                self._device, cache, key, node.rounds, streams.purposes, seconds
            )
        resume = saved.drain if saved else None
        for drain in bound.drains(resume=resume, wants_state=journal.wants_state):
            journal.add(drain)
            self._progress.drained(drain)
        journal.close(drain)
        self._device.synchronize()
        self._take_rounds(
            *(name, node, drain, journal.rounds, "ran", began),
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
        rounds: Rounds,
        status: str,
        began: float,
        **details: Any,
    ) -> None:
        seconds, digests = time.perf_counter() - began, rounds.digests
        self.outcomes[name] = Outcome(status, seconds, digest(digests), digests, **details)
        self._identities[name] = rounds.identity
        self._values[name] = node.output(**{key: last.collected.get(key) for key in node.collect})

    def _keep(self, name: str, value: Any) -> None:
        self._values[name] = value
        if self._kept is not None:
            self._kept[name] = str(self._identities[name]), value

    def _forget(self, name: str) -> None:
        """Before a node's new value is made, so that the two are never held together."""
        if self._kept is not None:
            self._kept.pop(name, None)

    def _check_files(self, name: str) -> None:
        if self._keys is not None:
            self._keys.check_files(name)

    def _use_streams(self, purposes: list[str]) -> None:
        for purpose in purposes:
            self._streams.key(purpose)

    @contextmanager
    def _announced(self, name: str, node: Node) -> Iterator[None]:
        self._progress.node_started(name, node)
        try:
            yield
        except MemoryError as error:
            raise UserError(
                f"{name} ran out of memory ({str(error).rstrip('.') or 'no size given'}). Set or "
                "lower memory.device_limit or memory.host_limit, so that data is streamed, or "
                "lower tree.max_depth or cuts.max_bin."
            ) from None
        finally:
            self._progress.node_ended()


def _can_rebuild(structure: Any, node: StageNode, pack: Pack) -> bool:
    """False if the value holds a class that the stage's return annotation does not lead to."""
    try:
        decode(structure, node.output, lambda name, _: pack.arrays[name.split()[0]])
    except (ValueError, TypeError):
        return False
    return True
