"""Builds a typed graph from a pipeline's `nodes`, and finds wiring mistakes before any work."""

import dataclasses
import inspect
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_
from types import GenericAlias
from typing import Any, get_origin, get_type_hints

from pipelines.errors import UserError
from pipelines.hints import allows_none, alternatives, fits, spelled, wrapped_by
from pipelines.locate import with_located_runs
from pipelines.names import checked_keys, import_function, mapping_at, suggestion
from pipelines.params import Config, build_params, converted
from pipelines.rng import Streams
from pipelines.stage import Bound, Clock, Device, Tap

Types = Mapping[str, Any]


@dataclass(frozen=True)
class Edge:
    """`node` or `node.field.field`."""

    node: str
    fields: tuple[str, ...] = ()

    @classmethod
    def parse(cls, place: str, text: object) -> "Edge":
        if not isinstance(text, str):
            raise UserError(f"{place} must name a node, as node or node.field, not {text!r}.")
        node, *fields = text.split(".")
        return cls(node, tuple(fields))

    def __str__(self) -> str:
        return ".".join((self.node, *self.fields))

    def read(self, values: Mapping[str, Any]) -> Any:
        value = values[self.node]
        for field in self.fields:
            value = None if value is None else getattr(value, field)
        return value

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
        return kind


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
        return {edge.node for edge in self.inputs.values()}

    @property
    def has_effect(self) -> bool:
        return getattr(self.function, "has_effect", False)

    def is_skipped(self, absent: Container[str]) -> bool:
        """Whether it needs one of the `absent` nodes, which gave None."""
        return any(self.inputs[port].node in absent for port in self.required)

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

    @property
    def reads(self) -> set[str]:
        inner = {name for node in self.body.values() for name in node.reads}
        return inner - {*self.body, *self.carry} | {c.first.node for c in self.carry.values()}


Node = StageNode | RepeatNode
Graph = dict[str, Node]
"""Nodes by name, in an order in which they can run."""


def build_graph(nodes: object, config: Config, place: str = "pipeline.nodes") -> Graph:
    declared: Graph = {
        name: _repeat_node(f"{place}.{name}", spec, config)
        if isinstance(spec, Mapping) and "repeat" in spec
        else _stage_node(f"{place}.{name}", spec, config, in_loop=False)
        for name, spec in _named(place, nodes).items()
    }
    types: dict[str, Any] = dict.fromkeys(declared)
    graph: Graph = {}
    for name in _running_order(place, declared):
        node = declared[name]
        if isinstance(node, RepeatNode):
            node = _typed_repeat(node, types)
        else:
            _check_inputs(node, types)
        graph[name], types[name] = node, node.output
    return graph


def stage_nodes(graph: Graph) -> Iterable[StageNode]:
    """Every stage of the graph, with those inside repeat nodes."""
    for node in graph.values():
        yield from stages_of(node).values()


def stages_of(node: Node) -> dict[str, StageNode]:
    """The stages of a repeat node by name, or a stage itself under an empty name."""
    if isinstance(node, StageNode):
        return {"": node}
    return node.body | ({"(until)": node.until} if node.until else {})


def _named(place: str, entries: object) -> dict[str, Any]:
    """The entries of a mapping, less those that an override has removed by setting them to null."""
    named = {name: spec for name, spec in mapping_at(place, entries).items() if spec is not None}
    for name in named:
        if not (isinstance(name, str) and name.isidentifier()):
            raise UserError(f"{place}: rename {name!r}, using only letters, digits and _.")
    return named


def _stage_node(place: str, spec: object, config: Config, in_loop: bool) -> StageNode:
    spec = checked_keys(place, spec, ["stage"], ["inputs", "params"])
    stage = spec["stage"]
    function = import_function(f"{place}.stage", stage)
    arguments = inspect.signature(function).parameters
    hints = get_type_hints(function)
    for name in (*arguments, "return"):
        if name not in hints:
            raise UserError(f"{place}: {stage} needs a type annotation for {name}.")
    output = hints.pop("return")
    params = None
    if "params" in hints:
        params = build_params(hints.pop("params"), spec.get("params"), config, f"{place}.params")
        params = with_located_runs(params, config)
    elif spec.get("params"):
        raise UserError(f"{place}: {stage} takes no params; remove the key or set it to null.")
    supplied: dict[str, type] = {
        name: kind
        for name, hint in hints.items()
        for kind in (Device, Streams, Clock)
        if kind in getattr(hint, "__mro__", ())
    }
    each_round = wrapped_by(Bound, output)
    if in_loop and each_round is None:
        raise UserError(f"{place}: in a repeat node's body, {stage} must return Bound[...].")
    if not in_loop and (each_round is not None or Clock in supplied.values()):
        raise UserError(f"{place}: {stage} is a loop stage; move it into a repeat node's body.")

    ports = {name: hint for name, hint in hints.items() if name not in supplied}
    needed = [name for name in ports if arguments[name].default is inspect.Parameter.empty]
    wired = _named(f"{place}.inputs", spec.get("inputs"))
    checked_keys(f"{place}.inputs", wired, needed, [name for name in ports if name not in needed])
    inputs = {port: Edge.parse(f"{place}.inputs.{port}", text) for port, text in wired.items()}
    required = frozenset(port for port in inputs if not allows_none(ports[port]))
    return StageNode(
        place, stage, function, params, inputs, ports, required, supplied, each_round or output
    )


def _repeat_node(place: str, spec: Mapping[str, Any], config: Config) -> RepeatNode:
    checked_keys(place, spec, ["repeat", "body", "collect"], ["carry", "until"])
    key, count = f"{place}.repeat", spec["repeat"]
    if isinstance(count, str):
        if count not in config:
            raise UserError(f"{key} names the unknown key {count}. {suggestion(count, config)}")
        key, count = count, config[count]
    rounds = converted(key, count, int)
    if rounds < 1:
        raise UserError(f"{key} must be at least 1, not {rounds}.")
    carry = {}
    for name, ends in _named(f"{place}.carry", spec.get("carry")).items():
        at = f"{place}.carry.{name}"
        checked_keys(at, ends, ["first", "next"])
        carry[name] = Carry(*(Edge.parse(f"{at}.{end}", ends[end]) for end in ("first", "next")))
    body = {
        name: _stage_node(f"{place}.body.{name}", stage, config, in_loop=True)
        for name, stage in _named(f"{place}.body", spec["body"]).items()
    }
    collect = {
        name: Edge.parse(f"{place}.collect.{name}", text)
        for name, text in _named(f"{place}.collect", spec["collect"]).items()
    }
    until = spec.get("until")
    return RepeatNode(
        place,
        rounds,
        carry,
        {name: body[name] for name in _running_order(f"{place}.body", body)},
        collect,
        _stage_node(f"{place}.until", until, config, in_loop=False) if until else None,
    )


def _typed_repeat(node: RepeatNode, outer: Types) -> RepeatNode:
    seen = set(outer)
    for name in (*node.carry, *node.body):
        if name in seen:
            raise UserError(f"{node.place} uses the name {name}, which is taken; rename one.")
        seen.add(name)
    carried = {
        name: carry.first.type_in(f"{node.place}.carry.{name}.first", outer)
        for name, carry in node.carry.items()
    }
    body = {name: stage.output for name, stage in node.body.items()}
    for stage in node.body.values():
        _check_inputs(stage, {**outer, **carried, **body})
    for name, carry in node.carry.items():
        check_edge(f"{node.place}.carry.{name}.next", carry.next, body, carried[name])
    collected = {}
    for name, edge in node.collect.items():
        given = edge.type_in(f"{node.place}.collect.{name}", body)
        item = wrapped_by(Tap, given)
        if item is None:
            raise UserError(
                f"{node.place}.collect.{name} takes a Tap, but {edge} gives {spelled(given)}."
            )
        collected[name] = GenericAlias(list, item) | None
    if node.until:
        _check_inputs(node.until, collected)
        if not fits(node.until.output, int):
            raise UserError(f"{node.until.place}: {node.until.stage} must return int | None.")
    output = dataclasses.make_dataclass("Collected", collected.items(), frozen=True)
    return dataclasses.replace(node, output=output)


def _check_inputs(node: StageNode, types: Types) -> None:
    for port, edge in node.inputs.items():
        check_edge(f"{node.place}.inputs.{port}", edge, types, node.ports[port])


def check_edge(place: str, edge: Edge, types: Types, wanted: Any) -> None:
    given = edge.type_in(place, types)
    if not fits(given, wanted):
        raise UserError(f"{place} takes {spelled(wanted)}, but {edge} gives {spelled(given)}.")


def _field_types(hint: Any) -> dict[str, Any]:
    kind = get_origin(hint) or hint
    if not dataclasses.is_dataclass(kind):
        return {}
    return get_type_hints(kind) | {
        name: get_type_hints(member.fget).get("return", Any)
        for name, member in inspect.getmembers(kind, lambda member: isinstance(member, property))
    }


def _running_order(place: str, nodes: Mapping[str, Node]) -> list[str]:
    """The declared order, except that a node's inputs are brought before it."""
    order: list[str] = []

    def visit(name: str, readers: list[str]) -> None:
        if name in readers:
            cycle = " reads ".join([*readers[readers.index(name) :], name])
            raise UserError(f"{place} has a cycle: {cycle}. Change one of these inputs.")
        if name not in order:
            for source in nodes:
                if source in nodes[name].reads:
                    visit(source, [*readers, name])
            order.append(name)

    for name in nodes:
        visit(name, [])
    return order
