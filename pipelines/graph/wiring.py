"""Builds a typed graph from a pipeline's `nodes`, and finds wiring mistakes before any work."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from types import GenericAlias
from typing import Any

from pipelines.graph.copies import expand_copies
from pipelines.graph.members import expand_members
from pipelines.graph.nodes import Carry, Edge, Graph, Node, RepeatNode, StageNode, Types
from stages.core.errors import UserError
from stages.core.hints import allows_none, fits, spelled, type_hints, wrapped_by
from stages.core.names import checked_keys, import_function, mapping_at, suggestion
from stages.core.params import Config, build_params, converted
from stages.core.rng import Streams
from stages.core.stage import Bound, Clock, Device, Tap

Prepare = Callable[[Any], Any]
"""Completes a stage's params, as by finding the runs that they name."""


def build_graph(
    nodes: object,
    config: Config,
    place: str = "pipeline.nodes",
    prepare: Prepare = lambda params: params,
    copies: object = None,
    members: object = None,
) -> Graph:
    specs = _named(place, nodes)

    def build(name: str, config: Config) -> Node:
        if isinstance(spec := specs[name], Mapping) and "repeat" in spec:
            return _repeat_node(f"{place}.{name}", spec, config, prepare)
        return _stage_node(f"{place}.{name}", spec, config, prepare, in_loop=False)

    declared: Graph = {name: build(name, config) for name in specs}
    if members is not None:
        declared = expand_members(declared, members, config, build)
    if copies is not None:
        declared = expand_copies(declared, copies, config)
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


def _named(place: str, entries: object) -> dict[str, Any]:
    """The entries of a mapping, less those that an override has removed by setting them to null."""
    named = {name: spec for name, spec in mapping_at(place, entries).items() if spec is not None}
    for name in named:
        if not (isinstance(name, str) and name.isidentifier()):
            raise UserError(f"{place}: rename {name!r}, using only letters, digits and _.")
    return named


def _stage_node(
    place: str, spec: object, config: Config, prepare: Prepare, in_loop: bool
) -> StageNode:
    spec = checked_keys(place, spec, ["stage"], ["inputs", "params"])
    stage = str(spec["stage"])
    function = import_function(f"{place}.stage", stage)
    arguments = inspect.signature(function).parameters
    hints = dict(type_hints(function))
    for name in (*arguments, "return"):
        if name not in hints:
            raise UserError(f"{place}: {stage} needs a type annotation for {name}.")
    output = hints.pop("return")
    params = None
    if "params" in hints:
        params = build_params(hints.pop("params"), spec.get("params"), config, f"{place}.params")
        params = prepare(params)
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


def _repeat_node(
    place: str, spec: Mapping[str, Any], config: Config, prepare: Prepare
) -> RepeatNode:
    checked_keys(place, spec, ["repeat", "body", "collect"], ["carry", "until", "first_round"])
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
        name: _stage_node(f"{place}.body.{name}", stage, config, prepare, in_loop=True)
        for name, stage in _named(f"{place}.body", spec["body"]).items()
    }
    collect = {
        name: Edge.parse(f"{place}.collect.{name}", text)
        for name, text in _named(f"{place}.collect", spec["collect"]).items()
    }
    until, first = spec.get("until"), spec.get("first_round")
    return RepeatNode(
        place,
        rounds,
        carry,
        {name: body[name] for name in _running_order(f"{place}.body", body)},
        collect,
        _stage_node(f"{place}.until", until, config, prepare, in_loop=False) if until else None,
        first_round=None if first is None else Edge.parse(f"{place}.first_round", first),
    )


def _typed_repeat(node: RepeatNode, outer: Types) -> RepeatNode:
    seen = set(outer)
    for name in (*node.carry, *node.body):
        if name in seen:
            raise UserError(f"{node.place} uses the name {name}, which is taken; rename one.")
        seen.add(name)
    if node.first_round:
        check_edge(f"{node.place}.first_round", node.first_round, outer, int)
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


def _running_order(place: str, nodes: Mapping[str, Node]) -> list[str]:
    """The declared order, except that a node's inputs are brought before it."""
    order: list[str] = []

    def visit(name: str, readers: list[str]) -> None:
        if name in readers:
            cycle = " reads ".join([*readers[readers.index(name) :], name])
            raise UserError(f"{place} has a cycle: {cycle}. Change one of these inputs.")
        if name not in order:
            reads = nodes[name].reads
            for source in (source for source in nodes if source in reads):
                visit(source, [*readers, name])
            order.append(name)

    for name in nodes:
        visit(name, [])
    return order
