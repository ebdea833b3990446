"""Reads what a Python file imports, without running it."""

import ast
import hashlib
import re
from functools import cache
from pathlib import Path

from stages.core.machine import remembered

_DOTTED = re.compile(r"\w+(\.\w+)+")
_OWN_DIGEST = hashlib.sha256(Path(__file__).read_bytes()).digest()
_IMPORTERS = ("import_module", "__import__", "find_spec")


@cache
def modules_named_in(source: bytes, package: str) -> list[list[str]]:
    """What a file of `package` may import, and the dotted names that its strings begin with."""
    # Parsing every file that a run reaches would take half a second.
    question = b"\n".join([_OWN_DIGEST, package.encode(), source])
    return remembered(question, lambda: _parse(source, package))


def _parse(source: bytes, package: str) -> list[list[str]]:
    imported: set[str] = set()
    quoted: set[str] = set()
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return [[], []]
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                imported |= {alias.name for alias in names}
            case ast.ImportFrom(module, names, level):
                above = package.rsplit(".", level - 1)[0] if level else None
                start = ".".join(filter(None, [above, module]))
                imported |= {start, *(f"{start}.{alias.name}" for alias in names)}
            case ast.Call(
                ast.Name(called) | ast.Attribute(attr=called), [ast.Constant(str(name)), *_]
            ) if called in _IMPORTERS:
                imported.add(name)
            case ast.Constant(str(text)) if dotted := _DOTTED.match(text):
                quoted.add(dotted[0])
    return [sorted(imported), sorted(quoted)]
