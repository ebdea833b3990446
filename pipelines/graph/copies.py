"""Runs a part of a graph several times: a pipeline's `copies` section, as cross-validation has.

The copies are ordinary nodes, named `node#1` and so on, so each is cached and resumed by itself.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from types import GenericAlias
from typing import Any

from pipelines.graph.nodes import Edge, Graph, Node, RepeatNode, StageNode
from stages.core.errors import UserError
from stages.core.names import checked_keys, flattened, mapping_at, suggestion
from stages.core.params import Config, converted

_PLACE = "pipeline.copies"
_NUMBER = "copy"
"""The node that gives each copy its number, from 0."""


@dataclass(frozen=True)
class CopyParams:
    number: int


def copy_number(params: CopyParams) -> int:
    return params.number


def copy_of(name: str) -> str:
    """The number of the copy that a node belongs to. Empty for any other node."""
    return name.partition("#")[2]


def gather(**copies: Any) -> list[Any]:
    return list(copies.values())


def expand_copies(declared: Graph, section: object, config: Config) -> Graph:
    """Copies the node `gather`, and what it needs that varies. Later nodes read it as a list.

    The copies read each key of `instead` from the edge given there, and a node varies if it reads
    `copy` or a node that varies. `once` lists what all copies share: a `node.field`, or a whole
    node with everything that it reads. Nodes that this leaves unread are dropped.
    """
    spec = checked_keys(_PLACE, section, ["count", "gather"], ["instead", "once"])
    count = converted(spec["count"], flattened(config).get(spec["count"]), int)
    instead = {
        name: Edge.parse(f"{_PLACE}.instead.{name}", text)
        for name, text in mapping_at(f"{_PLACE}.instead", spec.get("instead")).items()
    }
    last, sources = spec["gather"], {edge.node for edge in instead.values()}
    listed = converted(f"{_PLACE}.once", spec.get("once") or [], tuple[str, ...])
    shared_edges = [Edge.parse(f"{_PLACE}.once", text) for text in listed]
    once = [edge.node for edge in shared_edges]
    for name in (last, *sources, *once):
        if name not in declared:
            raise UserError(f"{_PLACE} names no node {name}. {suggestion(name, declared)}")

    def diverted(edge: Edge) -> Edge:
        new = instead.get(edge.node)
        if new is None or any(edge.is_within(shared) for shared in shared_edges if shared.fields):
            return edge
        return Edge(new.node, new.fields + edge.fields)

    kept_as_is = needed_by(declared, [*sources, *once]) | declared.keys() - needed_by(
        declared, [last]
    )
    nodes = {
        name: node if name in kept_as_is else rewired(node, diverted)
        for name, node in declared.items()
    }
    varying = {_NUMBER} | {
        name for name in nodes if _NUMBER in needed_by(nodes, [name], stopping_at=last)
    }
    needed, shared = needed_by(nodes, [last]), nodes.keys() - varying
    unread = instead.keys() - needed_by(nodes, [last, *(shared - instead.keys())])
    graph = {name: node for name, node in nodes.items() if name in shared - unread}
    for number in range(count):
        suffix = f"#{number + 1}"

        def own(edge: Edge, suffix: str = suffix) -> Edge:
            return replace(edge, node=edge.node + suffix) if edge.node in varying else edge

        graph[_NUMBER + suffix] = engine_node(_PLACE, copy_number, CopyParams(number), {}, int)
        graph |= {n + suffix: rewired(nodes[n], own) for n in nodes if n in varying & needed}
    parts = {f"copy_{number}": Edge(f"{last}#{number}") for number in range(1, count + 1)}
    return graph | {
        last: engine_node(_PLACE, gather, None, parts, GenericAlias(list, nodes[last].output))
    }


def needed_by(nodes: Graph, names: Iterable[str], stopping_at: str | None = None) -> set[str]:
    """`names`, and all that they read, directly or not, other than through `stopping_at`."""
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += nodes[name].reads - {stopping_at} if name in nodes else []
    return found


def rewired(node: Any, change: Callable[[Edge], Edge]) -> Any:
    def changed(edge: Edge) -> Edge:
        return replace(change(edge), otherwise=edge.otherwise and changed(edge.otherwise))

    if not isinstance(node, RepeatNode):
        return replace(node, inputs={port: changed(edge) for port, edge in node.inputs.items()})
    return replace(
        node,
        carry={name: replace(c, first=changed(c.first)) for name, c in node.carry.items()},
        body={name: rewired(stage, change) for name, stage in node.body.items()},
        first_round=node.first_round and changed(node.first_round),
    )


def engine_node(
    place: str, function: Callable[..., Any], params: Any, inputs: dict[str, Edge], output: Any
) -> Node:
    name, ports = f"{function.__module__}.{function.__name__}", dict.fromkeys(inputs, Any)
    return StageNode(place, name, function, params, inputs, ports, frozenset(inputs), {}, output)
