"""Reads CUDA sources. They are the one declaration of each kernel's arguments and each struct."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from stages.core.errors import UserError

ROOT = Path(__file__).resolve().parents[3]
# Contracting a multiply and an add into one rounding would part the GPU's bits from the CPU's.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")

C_TYPES = {
    "u8": "u1",
    "short": "i2",
    "u16": "u2",
    "int": "i4",
    "u32": "u4",
    "i64": "i8",
    "u64": "u8",
    "float": "f4",
    "double": "f8",
    "bool": "?",
}
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_COMMENT = re.compile(r"//.*")


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: np.dtype | None  # None for a struct, a vector or a macro
    is_pointer: bool


def twin_file(module: str) -> Path:
    """`module`_cpu.py, wherever Python finds it. The CUDA source lies beside it."""
    try:
        spec = find_spec(f"{module}_cpu")
    except ModuleNotFoundError:
        spec = None
    if spec is None or spec.origin is None:
        raise UserError(
            f"The kernels of {module} need their twins in a module {module}_cpu, beside the .cu "
            "file. Put both in the working directory or in an installed package."
        )
    return Path(spec.origin)


@cache
def kernel_source(module: str) -> str:
    """The text of `module`.cu with its headers inlined, since CuPy's cache sees only text."""
    seen: set[Path] = set()
    file = twin_file(module)
    file = file.with_name(file.name.removesuffix("_cpu.py") + ".cu")

    def header(name: str, beside: Path) -> Path:
        places = beside.parent / name, file.parents[module.count(".")] / name
        return next(filter(Path.is_file, places), ROOT / name).resolve()

    def inline(path: Path) -> str:
        if path in seen:
            return ""
        seen.add(path)
        if not path.is_file():
            raise UserError(f"The kernels of {module} need {path}, which is not there.")
        text = path.read_text(encoding="utf-8").replace("#pragma once", "")
        return _INCLUDE.sub(lambda include: inline(header(include[1], path)), text)

    return inline(file)


@cache
def changed_macros(module: str, **macros: int | str) -> tuple[tuple[str, int | str], ...]:
    """Those that the source uses with another default, so that no variant is compiled twice."""
    text = kernel_source(module)
    return tuple(
        (macro, value)
        for macro, value in sorted(macros.items())
        if macro in text and f"#ifndef {macro}\n#define {macro} {value}\n" not in text
    )


@cache
def kernel_arguments(module: str, name: str) -> tuple[Argument, ...]:
    text = _COMMENT.sub("", kernel_source(module))
    found = re.search(rf"\bKERNEL(?:_OF\([^)]*\))?\s+{name}\(([^)]*)\)", text)
    if found is None:
        raise LookupError(f"{module}.cu declares no kernel {name}")
    arguments = []
    for declaration in found[1].split(","):
        words = [w for w in re.findall(r"\w+", declaration) if w not in ("const", "__restrict__")]
        code = C_TYPES.get(words[0])
        arguments.append(Argument(words[-1], np.dtype(code) if code else None, "*" in declaration))
    return tuple(arguments)


@cache
def struct_dtype(header: str, name: str) -> np.dtype:
    """The NumPy record type of a struct of scalars, declared one to a line."""
    text = _COMMENT.sub("", (ROOT / header).read_text(encoding="utf-8"))
    found = re.search(rf"struct (?:alignas\(\d+\) )?{name} \{{([^}}]*)\}}", text)
    if found is None:
        raise LookupError(f"{header} declares no struct {name}")
    fields = re.findall(r"(\w+) (\w+);", found[1])
    return np.dtype([(field, C_TYPES[kind]) for kind, field in fields], align=True)
