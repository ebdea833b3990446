"""A dry run: draws the graph, and says which nodes would run and why."""

from collections.abc import Collection
from contextlib import suppress

from pipelines.cache.entry import DamagedError, opened_entry
from pipelines.cache.folder import Cache
from pipelines.cache.keys import Key, Keys
from pipelines.cache.rounds import covers, read_checkpoint
from pipelines.graph.nodes import Graph, RepeatNode, StageNode
from stages.core.names import first_few
from stages.core.stage import Device

_MOST_ENTRIES_COMPARED = 200
_MOST_REASONS = 3


def forecast(
    graph: Graph,
    keys: Keys,
    cache: Cache | None,
    device: Device,
    eager: bool,
    on_workers: Collection[str] = (),
) -> dict[str, str]:
    """By node, `cached`, `skipped`, or why it would run. Changes nothing on disk."""
    identities: dict[str, str | None] = {}
    verdicts = {}
    for name, node in graph.items():
        absent = {source for source, identity in identities.items() if identity is None}
        pending = [source for source in graph if source in node.reads - identities.keys()]
        if isinstance(node, StageNode) and node.is_skipped(absent):
            verdicts[name], identities[name] = "skipped", None
        elif name in on_workers and not pending:
            verdicts[name] = "runs on the workers, if they need it"
            identities[name] = keys.key(name, identities).name
        elif cache is None or keys.never_cached(name):
            verdicts[name] = f"runs: {keys.never_cached(name) or 'the cache is off'}"
        elif eager and isinstance(node, RepeatNode):
            verdicts[name] = "runs: eager is set"
        elif pending:
            verdicts[name] = f"runs after {', '.join(pending)}"
        else:
            key = keys.key(name, identities)
            try:
                with opened_entry(cache.path(key)) as entry:
                    header = entry.header
                if not isinstance(node, RepeatNode):
                    identities[name] = header["identity"]
                    verdicts[name] = "cached" if header["identity"] else "skipped"
                elif covers(header, node):
                    identities[name] = read_checkpoint(cache, key, node, device).rounds.identity
                    verdicts[name] = "cached"
                else:
                    verdicts[name] = f"runs: resumes after round {header['rounds']}"
            except DamagedError:
                verdicts[name] = f"runs: {_reason(cache, key)}"
    return verdicts


def drawing(graph: Graph, verdicts: dict[str, str]) -> str:
    """A line a node. Its value runs down from the `*`, and each `+` is a node reading it."""
    last_reader = {source: name for name, node in graph.items() for source in node.reads}
    lanes: list[str | None] = []
    rows = []
    for name, node in graph.items():
        if None not in lanes:
            lanes.append(None)
        own = lanes.index(None)
        joined = [own, *(lane for lane, source in enumerate(lanes) if source in node.reads)]
        row = ""
        for lane, source in enumerate(lanes):
            crossed = min(joined) <= lane < max(joined)
            passing = "|" if source else "-" if crossed else " "
            row += "*" if lane == own else "+" if lane in joined else passing
            row += "-" if crossed else " "
        rows.append(row)
        lanes[own] = name
        lanes = [s if s and last_reader.get(s, name) != name else None for s in lanes]
    left, middle = max(map(len, rows), default=0), max(map(len, graph), default=0)
    return "\n".join(
        f"{row:<{left}} {name:<{middle}}  {verdicts[name]}"
        for row, name in zip(rows, graph, strict=True)
    )


def _reason(cache: Cache, key: Key) -> str:
    """How `key` differs from the node's most similar entry."""
    if cache.path(key).exists():
        return "its entry is damaged"
    differences = []
    for path, _ in cache.entries(key.node)[:_MOST_ENTRIES_COMPARED]:
        with suppress(DamagedError), opened_entry(path) as entry:
            parts = entry.header["parts"]
            differences.append([p for p in key.parts | parts if parts.get(p) != key.parts.get(p)])
    if not differences:
        return "not in the cache"
    return f"{first_few(min(differences, key=len), _MOST_REASONS)} changed"
