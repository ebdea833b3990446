"""Reads CUDA sources. They are the one declaration of each kernel's arguments and each struct."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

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
# With \b in front, the search would be many times slower.
_KERNEL = re.compile(r"KERNEL(?<!\wKERNEL)(?:_OF\([^)]*\))?\s+(\w+)\(([^)]*)\)")
_STRUCT = re.compile(r"struct (?:alignas\(\d+\) )?(\w+) \{([^}]*)\}")
_WORD = re.compile(r"\w+")
_real_path = cache(os.path.realpath)


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: np.dtype | None  # None for a struct, a vector or a macro
    is_pointer: bool
    fields: tuple["Argument", ...] = ()
    """The members of a struct that is passed by value."""

    def packed(self, struct: tuple | None, address_of: Callable[[Any], int]) -> np.ndarray:
        """The struct as C lays it out, with the address of each array. None gives all zeros."""
        layout = [(f.name, "u8" if f.is_pointer else f.dtype) for f in self.fields]
        record = np.zeros(1, np.dtype(layout, align=True))
        for field, value in zip(self.fields, struct or (), strict=False):
            if value is not None:
                record[field.name] = address_of(value) if field.is_pointer else value
        return record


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
    seen: set[str] = set()
    twin = twin_file(module)
    top = str(twin.parents[module.count(".")])

    def inline(path: str) -> str:
        if path in seen:
            return ""
        seen.add(path)
        if not os.path.isfile(path):
            raise UserError(f"The kernels of {module} need {path}, which is not there.")
        with open(path, encoding="utf-8") as file:
            text, beside = file.read().replace("#pragma once", ""), os.path.dirname(path)
        return _INCLUDE.sub(lambda include: inline(_header(include[1], beside, top)), text)

    return inline(str(twin).removesuffix("_cpu.py") + ".cu")


def _header(name: str, *folders: str) -> str:
    places = (os.path.join(folder, name) for folder in folders)
    return _real_path(next(filter(os.path.isfile, places), None) or os.path.join(ROOT, name))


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
    kernels, structs = _declared_in(kernel_source(module))
    if name not in kernels:
        raise LookupError(f"{module}.cu declares no kernel {name}")
    return tuple(_argument(declaration, structs) for declaration in kernels[name].split(","))


@cache
def struct_dtype(header: str, name: str) -> np.dtype:
    """The NumPy record type of a struct of scalars, declared one to a line."""
    fields = _fields(name, _declared_in((ROOT / header).read_text(encoding="utf-8"))[1])
    return np.dtype([(field.name, field.dtype) for field in fields], align=True)


@cache
def _declared_in(source: str) -> tuple[dict[str, str], dict[str, str]]:
    """By name, the text of each kernel's arguments and of each struct's members, as first given."""
    text = _COMMENT.sub("", source)
    return dict(_KERNEL.findall(text)[::-1]), dict(_STRUCT.findall(text)[::-1])


def _argument(declaration: str, structs: dict[str, str]) -> Argument:
    words = [w for w in _WORD.findall(declaration) if w not in ("const", "__restrict__")]
    kind, name, is_pointer = words[0], words[-1], "*" in declaration
    if kind in C_TYPES:
        return Argument(name, np.dtype(C_TYPES[kind]), is_pointer)
    return Argument(name, None, is_pointer, () if is_pointer else _fields(kind, structs))


def _fields(struct: str, structs: dict[str, str]) -> tuple[Argument, ...]:
    if struct not in structs:
        raise LookupError(f"no struct {struct} is declared")
    return tuple(_argument(declaration, structs) for declaration in structs[struct].split(";")[:-1])
