"""Reads CUDA sources. They are the one declaration of each kernel's arguments and each struct."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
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


@cache
def kernel_source(module: str) -> str:
    """The text of `module`.cu with its headers inlined, since CuPy's cache sees only text."""
    seen: set[str] = set()

    def inline(path: str) -> str:
        if path in seen:
            return ""
        seen.add(path)
        text = (ROOT / path).read_text(encoding="utf-8").replace("#pragma once", "")
        return _INCLUDE.sub(lambda include: inline(include[1]), text)

    return inline(module.replace(".", "/") + ".cu")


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
