"""Imports Rankline's other packages, whose plain names a user's project may have taken."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType


def import_own(module: str) -> ModuleType:
    for package in {"stages", module.partition(".")[0]}:
        spec = find_spec(package)
        found = Path(spec.origin).resolve() if spec and spec.origin else None
        if found and found.parents[1] != Path(__file__).resolve().parents[1]:
            raise ImportError(
                f"{found} shadows Rankline's own package `{package}`, which {module} needs. "
                "Rename yours, or take its folder off Python's path. The `rankline` command, "
                "unlike `python -m`, does not put the working directory first."
            )
    return import_module(module)
