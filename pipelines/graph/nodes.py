"""What a graph is made of: stages, repeat nodes, and the edges between them."""

import dataclasses
import inspect
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_
from typing import Any, get_origin, get_type_hints

from stages.core.errors import UserError
from stages.core.hints import alternatives, spelled
from stages.core.loop import Collected
from stages.core.names import suggestion

Types = Mapping[str, Any]


@dataclass(frozen=True)
class Edge:
    """`node` or `node.field.field`. `first or second` reads the second if the first is None."""

    node: str
    fields: tuple[str, ...] = ()
    otherwise: "Edge | None" = None

    @classmethod
    def parse(cls, place: str, text: object) -> "Edge":
        if not isinstance(text, str):
            raise UserError(f"{place} must name a node, as node or node.field, not {text!r}.")
        first, _, rest = text.partition(" or ")
        node, *fields = first.split(".")
        return cls(node, tuple(fields), cls.parse(place, rest) if rest else None)

    def __str__(self) -> str:
        first = ".".join((self.node, *self.fields))
        return f"{first} or {self.otherwise}" if self.otherwise else first

    @property
    def nodes(self) -> set[str]:
        return {self.node} | (self.otherwise.nodes if self.otherwise else set())

    def is_within(self, other: "Edge") -> bool:
        """Whether it reads `other`, or a part of it."""
        return self.node == other.node and self.fields[: len(other.fields)] == other.fields

    def read(self, values: Mapping[str, Any]) -> Any:
        value = values[self.node]
        for field in self.fields:
            value = None if value is None else getattr(value, field)
        return self.otherwise.read(values) if value is None and self.otherwise else value

    def type_in(self, place: str, types: Types) -> Any:
        if self.node not in types:
            hint = suggestion(self.node, types)
            raise UserError(f"{place} reads {self}, but there is no node {self.node}. {hint}")
        kind = types[self.node]
        for field in self.fields:
            choices = [_field_types(member) for member in alternatives(kind)]
            known = set.intersection(*map(set, choices)) if choices else set()
            if field not in known:
                raise UserError(
                    f"{place} reads {self}, but {spelled(kind)} has no field {field}. "
                    + suggestion(field, known)
                )
            kind = reduce(or_, (fields[field] for fields in choices))
        return kind | self.otherwise.type_in(place, types) if self.otherwise else kind


@dataclass(frozen=True)
class StageNode:
    place: str
    stage: str
    function: Callable[..., Any]
    params: Any
    inputs: dict[str, Edge]
    ports: dict[str, Any]
    required: frozenset[str]
    """The ports whose None skips the stage."""
    supplied: dict[str, type]
    """The arguments that the runner fills: `Device`, `Streams` or `Clock`."""
    output: Any

    @property
    def reads(self) -> set[str]:
        return {node for edge in self.inputs.values() for node in edge.nodes}

    @property
    def has_effect(self) -> bool:
        return getattr(self.function, "has_effect", False)

    def is_skipped(self, absent: Container[str]) -> bool:
        """Whether it needs one of the `absent` nodes, which gave None."""
        needed = (self.inputs[port].nodes for port in self.required)
        return any(all(node in absent for node in nodes) for nodes in needed)

    def call(self, values: Mapping[str, Any], services: Mapping[type, Any]) -> Any:
        arguments = {port: edge.read(values) for port, edge in self.inputs.items()}
        if any(arguments[port] is None for port in self.required):
            return None
        arguments |= {name: services[kind] for name, kind in self.supplied.items()}
        if self.params is not None:
            arguments["params"] = self.params
        return self.function(**arguments)


@dataclass(frozen=True)
class Carry:
    first: Edge
    next: Edge


@dataclass(frozen=True)
class RepeatNode:
    place: str
    rounds: int
    carry: dict[str, Carry]
    body: dict[str, StageNode]
    collect: dict[str, Edge]
    until: StageNode | None
    output: Any = None
    """A dataclass with one list, a value a round, for each entry of `collect`."""
    first_round: Edge | None = None
    """Gives the number from which the clock counts, where the loop continues earlier rounds."""

    @property
    def reads(self) -> set[str]:
        inner = {name for node in self.body.values() for name in node.reads}
        firsts = {name for carry in self.carry.values() for name in carry.first.nodes}
        offset = self.first_round.nodes if self.first_round else set()
        return inner - {*self.body, *self.carry} | firsts | offset

    def value(self, collected: Collected) -> Any:
        """What later nodes read. An entry of `collect` whose stage was skipped is None."""
        return self.output(**{name: collected.get(name) for name in self.collect})

    def rounds_to_keep(self, collected: Collected, services: Mapping[type, Any]) -> int | None:
        """Asks `until` whether to stop. None goes on."""
        lists = {name: collected.get(name) for name in self.collect}
        return self.until.call(lists, services) if self.until else None


Node = StageNode | RepeatNode
Graph = dict[str, Node]
"""Nodes by name, in an order in which they can run."""


def stage_nodes(graph: Graph) -> Iterable[StageNode]:
    """Every stage of the graph, with those inside repeat nodes."""
    for node in graph.values():
        yield from stages_of(node).values()


def stages_of(node: Node) -> dict[str, StageNode]:
    """The stages of a repeat node by name, or a stage itself under an empty name."""
    if isinstance(node, StageNode):
        return {"": node}
    return node.body | ({"(until)": node.until} if node.until else {})


@cache
def _field_types(hint: Any) -> dict[str, Any]:
    kind = get_origin(hint) or hint
    if not dataclasses.is_dataclass(kind):
        return {}
    return get_type_hints(kind) | {
        name: get_type_hints(member.fget).get("return", Any)
        for name, member in inspect.getmembers(kind, lambda member: isinstance(member, property))
    }
