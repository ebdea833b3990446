"""Objectives and metrics that a config names by a dotted path into a user's module."""

import importlib
import pkgutil
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.trust import check_allowed
from stages.core.types import Targets

_DOTTED = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)+")


def is_dotted(name: str) -> bool:
    return _DOTTED.fullmatch(name) is not None


def import_part(key: str, dotted: str) -> object:
    check_allowed(key, dotted)
    module, _, name = dotted.rpartition(".")
    try:
        return pkgutil.resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"{key}: cannot import {dotted}: {error}. "
            "Check the name, and that its module is in the working directory or installed."
        ) from error


def source_files(names: Iterable[str]) -> list[Path]:
    """The Python files of the top-level modules and packages that the dotted names lie in."""
    files: set[Path] = set()
    for name in filter(is_dotted, names):
        check_allowed("The config", name)
        module = importlib.import_module(name.partition(".")[0])
        for folder in getattr(module, "__path__", ()):
            files.update(Path(folder).rglob("*.py"))
        if source := getattr(module, "__file__", None):
            files.add(Path(source))
    return sorted(files)


def targets_on_host(targets: Targets, backend: Backend) -> Targets:
    """With copies of the device's arrays, so that a user's function cannot change the run's."""
    copies: dict[str, Any] = {
        name: backend.to_host(array).copy()
        for name in ("labels", "weights", "positions", "base_margin")
        if (array := getattr(targets, name)) is not None
    }
    return replace(targets, **copies)
