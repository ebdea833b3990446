"""Which code and libraries a run used."""

import platform
import subprocess
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from pipelines.cache.code import Code
from stages.core.content import json_digest

_CHECKOUT = Path(__file__).resolve().parents[2]


def code_versions(used: Iterable[Code]) -> dict[str, Any]:
    """A digest of each source file that the graph reaches, and one for each top-level package."""
    files = dict(sorted({file for code in used for file in code.files.items()}))
    packages: dict[str, list[tuple[str, str]]] = {}
    for name, digest in files.items():
        packages.setdefault(name.partition("/")[0].removesuffix(".py"), []).append((name, digest))
    return {
        "rankline": _version("rankline"),
        "git_commit": _git_commit(),
        "digests": {package: json_digest(named) for package, named in packages.items()},
        "files": files,
    }


def library_versions(used: Iterable[Code]) -> dict[str, str]:
    versions = {"hydra": hydra} if (hydra := _version("hydra-core")) else {}
    for code in used:
        versions |= code.libraries
    return {"python": platform.python_version(), **dict(sorted(versions.items()))}


@cache
def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


@cache
def _git_commit() -> str | None:
    if not (_CHECKOUT / ".git").exists():
        return None
    try:
        asked = subprocess.run(["git", "rev-parse", "HEAD"], cwd=_CHECKOUT, capture_output=True)
    except OSError:
        return None
    return asked.stdout.decode().strip() if asked.returncode == 0 else None
