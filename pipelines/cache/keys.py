"""What decides each node's result: its code, libraries, parameters, files, inputs and seed."""

import dataclasses
import platform
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipelines.cache.code import Code, CodeReader
from pipelines.cache.files import InputFiles, files_named_by
from pipelines.content import array_digest, encode, json_digest
from pipelines.graph import Graph, Node, RepeatNode, StageNode, stage_nodes, stages_of
from pipelines.rng import GENERATOR, Streams

_DOTTED = re.compile(r"([\w.]+)\.(\w+)")
_ENGINE = __name__.partition(".")[0]


@dataclass(frozen=True)
class Key:
    node: str
    parts: dict[str, str]
    """Named so as to read well before "changed"."""

    @property
    def name(self) -> str:
        return f"{self.node}-{json_digest(sorted(self.parts.items()))[:32]}"


class Keys:
    """A repeat node's key leaves out its number of rounds, so a longer run finds a shorter one."""

    def __init__(
        self,
        graph: Graph,
        backend: Callable[..., Any],
        device: str,
        seed: int,
        file_memory: Path | None = None,
    ) -> None:
        self._graph, self._device, self._seed = graph, device, seed
        modules = [backend.__module__, *(m for s in stage_nodes(graph) for m in _modules(s))]
        self._reader = CodeReader({_ENGINE, *(module.partition(".")[0] for module in modules)})
        self.code = {name: self._code(node, backend) for name, node in graph.items()}
        paths = {name: _files(node) for name, node in graph.items()}
        self._inputs = InputFiles({p for named in paths.values() for p in named}, file_memory)
        self.files = {
            name: {str(path): self._inputs.digests[path] for path in named}
            for name, named in paths.items()
            if named
        }

    def never_cached(self, name: str) -> str | None:
        for stage in stages_of(self._graph[name]).values():
            if stage.has_effect:
                return "it has an effect"
            if not all(map(self._reader.has_source, _modules(stage))):
                return "its code is not in a file"
        return None

    def key(self, name: str, identities: Mapping[str, str | None]) -> Key:
        """`identities` tells apart the values of the nodes that it reads."""
        node, code = self._graph[name], self.code[name]
        parts = {
            "device": self._device,
            "library python": platform.python_version(),
            **{f"library {library}": version for library, version in code.libraries.items()},
            **{f"code {file}": digest for file, digest in code.files.items()},
            **{f"file {path}": digest for path, digest in self.files.get(name, {}).items()},
            **{f"input {source}": str(identities[source]) for source in node.reads},
            "wiring": json_digest(_wiring(node)),
        }
        for inner, stage in stages_of(node).items():
            if Streams in stage.supplied.values():
                parts["seed"] = f"{GENERATOR} {self._seed}"
            for field in dataclasses.fields(stage.params) if stage.params is not None else ():
                value = getattr(stage.params, field.name)
                label = f"{field.name} of {inner}" if inner else field.name
                parts[f"parameter {label}"] = json_digest(encode(value, None, array_digest))[:16]
        return Key(name, parts)

    def check_files(self, name: str) -> None:
        """Called once the node has run, so that no result is filed under content it never saw."""
        if name in self.files and not self.never_cached(name):
            self._inputs.check_unchanged({*_files(self._graph[name]), *map(Path, self.files[name])})

    def _code(self, node: Node, backend: Callable[..., Any]) -> Code:
        modules = [module for stage in stages_of(node).values() for module in _modules(stage)]
        code = self._reader.code_of([backend.__module__, *modules, f"{_ENGINE}.content"])
        if isinstance(node, RepeatNode):
            # The loop's files without their libraries, which only log and lock.
            driver = self._reader.code_of([f"{_ENGINE}.repeat"]).files
            code.files |= {f: driver[f] for f in (f"{_ENGINE}/repeat.py", f"{_ENGINE}/loop.py")}
        return code


def _modules(stage: StageNode) -> list[str]:
    return [stage.stage.rpartition(".")[0], stage.function.__module__, *_named_in(stage.params)]


def _named_in(value: Any) -> Iterator[str]:
    """The modules of functions that parameters name. Checking the parameters has imported them."""
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _named_in(item)
    elif isinstance(value, str) and (dotted := _DOTTED.match(value)):
        module, name = dotted.groups()
        if module not in sys.stdlib_module_names and hasattr(sys.modules.get(module), name):
            yield module


def _files(node: Node) -> list[Path]:
    return [path for stage in stages_of(node).values() for path in files_named_by(stage.params)]


def _wiring(node: Node) -> Any:
    stages = [
        [name, stage.stage, sorted((port, str(edge)) for port, edge in stage.inputs.items())]
        for name, stage in stages_of(node).items()
    ]
    return (
        [stages, repr(node.carry), repr(node.collect)] if isinstance(node, RepeatNode) else stages
    )
