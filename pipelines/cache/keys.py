"""What decides each node's result: its code, libraries, parameters, files, inputs and seed."""

import dataclasses
import platform
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pipelines.cache.code import Code, CodeReader
from pipelines.cache.files import InputFiles, files_named_by
from pipelines.graph.nodes import Graph, Node, RepeatNode, StageNode, stages_of
from pipelines.graph.repeat import BoundRepeat
from stages.core.content import array_digest, encode, json_digest
from stages.core.rng import GENERATOR, Streams

FAMILY_DIGITS = 32
_DOTTED = re.compile(r"([\w.]+)\.(\w+)")
_ENGINE = __name__.partition(".")[0]


@dataclass(frozen=True)
class Key:
    node: str
    parts: dict[str, str]
    """Named so as to read well before "changed"."""
    files: tuple[str, ...] = ()
    """The parts that are files' digests."""

    @cached_property
    def family(self) -> str:
        """How the names of all keys begin that differ only in their files' contents."""
        parts = self.parts | dict.fromkeys(self.files, "")
        return f"{self.node}-{json_digest(parts)[:FAMILY_DIGITS]}"

    @cached_property
    def name(self) -> str:
        contents = [self.parts[file] for file in self.files]
        return self.family + (json_digest(contents)[:32] if contents else "")


class Keys:
    """A repeat node's key leaves out its number of rounds, so a longer run finds a shorter one."""

    def __init__(
        self,
        graph: Graph,
        backend: Callable[..., Any],
        device: str,
        seed: int,
        inputs: InputFiles | None = None,
        reader: CodeReader | None = None,
    ) -> None:
        """`inputs` has begun to hash the graph's files. A sweep's jobs share one `reader`."""
        self._graph, self._device, self._seed = graph, device, seed
        self._paths = {name: _files(node) for name, node in graph.items()}
        self._inputs = inputs or hash_inputs(graph)
        self._modules = {
            name: [m for stage in stages_of(node).values() for m in _modules(stage)]
            for name, node in graph.items()
        }
        modules = [backend.__module__, *(m for named in self._modules.values() for m in named)]
        self._reader = reader or CodeReader([])
        self._reader.count_by_file({_ENGINE, *(module.partition(".")[0] for module in modules)})
        self.code = {name: self._code(name, backend) for name in graph}

    @cached_property
    def files(self) -> dict[str, dict[str, str]]:
        """By node, the digest of each file that it reads. Waits until they are hashed."""
        digests = self._inputs.digests
        return {
            name: {str(path): digests.get(path, "") for path in named}
            for name, named in self._paths.items()
            if named
        }

    def reads_files(self, name: str) -> bool:
        return bool(self._paths[name])

    def never_cached(self, name: str) -> str | None:
        if any(stage.has_effect for stage in stages_of(self._graph[name]).values()):
            return "it has an effect"
        if not all(map(self._reader.has_source, self._modules[name])):
            return "its code is not in a file"
        return None

    def key(self, name: str, identities: Mapping[str, str | None], hashed: bool = True) -> Key:
        """`identities` tells apart the values of the nodes that it reads.

        Without `hashed` it does not wait for the files' digests, and only its family is right.
        """
        node, code = self._graph[name], self.code[name]
        files = dict.fromkeys(map(str, self._paths[name]), "")
        files = self.files[name] if files and hashed else files
        parts = {
            "device": self._device,
            "library python": platform.python_version(),
            **{f"library {library}": version for library, version in code.libraries.items()},
            **{f"code {file}": digest for file, digest in code.files.items()},
            **{f"file {path}": digest for path, digest in files.items()},
            **{f"input {source}": str(identities[source]) for source in sorted(node.reads)},
            "wiring": json_digest(_wiring(node)),
        }
        for inner, stage in stages_of(node).items():
            if Streams in stage.supplied.values():
                parts["seed"] = f"{GENERATOR} {self._seed}"
            for field in dataclasses.fields(stage.params) if stage.params is not None else ():
                value = getattr(stage.params, field.name)
                label = f"{field.name} of {inner}" if inner else field.name
                parts[f"parameter {label}"] = _parameter_digest(value)
        return Key(name, parts, tuple(f"file {path}" for path in files))

    def check_files(self, name: str) -> None:
        """Called once the node has run, so that no result is filed under content it never saw."""
        if self._paths[name] and not self.never_cached(name):
            self._inputs.check_unchanged({*_files(self._graph[name]), *self._paths[name]})

    def check_still_unchanged(self, names: Iterable[str]) -> None:
        """Checks the files of nodes that have run but go on reading them. It lists no folder."""
        cached = (name for name in names if self._paths[name] and not self.never_cached(name))
        self._inputs.check_unchanged({path for name in cached for path in self._paths[name]})

    def _code(self, name: str, backend: Callable[..., Any]) -> Code:
        code = self._reader.code_of([backend.__module__, *self._modules[name], encode.__module__])
        if isinstance(self._graph[name], RepeatNode):
            code.files |= self._reader.code_of([BoundRepeat.__module__]).files
        return code


def hash_inputs(graph: Graph, memory: Path | None = None) -> InputFiles:
    return InputFiles({path for node in graph.values() for path in _files(node)}, memory)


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


def _parameter_digest(value: Any) -> str:
    """Text may hold a credential, and an entry's header shows its key's parts."""
    if value is None or isinstance(value, int | float):
        return repr(value)
    return json_digest(encode(value, None, array_digest))[:16]


def _wiring(node: Node) -> Any:
    stages = [
        [name, stage.stage, sorted((port, str(edge)) for port, edge in stage.inputs.items())]
        for name, stage in stages_of(node).items()
    ]
    if isinstance(node, RepeatNode):
        return [stages, repr(node.carry), repr(node.collect), str(node.first_round)]
    return stages
