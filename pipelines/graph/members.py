"""Trains further models beside a graph's own, under other settings: a pipeline's `members` section.

A member has its own copy of a few nodes, named `node@member`, and shares all the others.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import GenericAlias
from typing import Any

from pipelines.graph.copies import engine_node, rewired
from pipelines.graph.nodes import Edge, Graph, Node, RepeatNode
from stages.core.errors import UserError
from stages.core.names import checked_keys, import_function, suggestion
from stages.core.params import Config, converted, with_settings

_PLACE = "pipeline.members"


def original_of(name: str) -> str:
    """The node of which this is a member's copy. Any other node is its own original."""
    return name.partition("@")[0]


def loops_of_members(graph: Graph) -> set[str]:
    """The repeat nodes that members copy, and their copies. They may run at once."""
    copied = {original_of(name) for name in graph if "@" in name}
    return {n for n in graph if isinstance(graph[n], RepeatNode) and original_of(n) in copied}


def gather_members(**members: Any) -> dict[str, Any]:
    return members


def expand_members(
    declared: Graph, section: object, config: Config, build: Callable[[str, Config], Node]
) -> Graph:
    """`settings` names a function that gives, from the config, what each member changes in it.

    Each member gets the nodes in `own`, as `build` makes them from its config. The node `gather`
    is added: by name, each member's value of the last of those. It gives nothing without members.
    """
    spec = checked_keys(_PLACE, section, ["settings", "own", "gather"])
    own = converted(f"{_PLACE}.own", spec["own"], tuple[str, ...])
    members: Mapping[str, Config] = import_function(f"{_PLACE}.settings", spec["settings"])(config)
    for name in (name for name in own if name not in declared and members):
        raise UserError(f"{_PLACE}.own names no node {name}. {suggestion(name, declared)}")
    configs = {member: with_settings(config, changes) for member, changes in members.items()}

    def copy(name: str, member: str) -> Node:
        def diverted(edge: Edge) -> Edge:
            return replace(edge, node=f"{edge.node}@{member}") if edge.node in own else edge

        try:
            return rewired(build(name, configs[member]), diverted)
        except UserError as error:
            raise UserError(f"For the member {member!r}: {error}") from error

    graph: Graph = {}
    for name, node in declared.items():
        graph[name] = node
        graph |= {f"{name}@{member}": copy(name, member) for member in members if name in own}
    if not members:
        return graph | {spec["gather"]: engine_node(_PLACE, no_members, None, {}, Any)}
    parts = {member: Edge(f"{own[-1]}@{member}") for member in members}
    gathered = GenericAlias(dict, (str, declared[own[-1]].output))
    return graph | {spec["gather"]: engine_node(_PLACE, gather_members, None, parts, gathered)}


def no_members() -> None:
    return None
