"""Tells an installed library, which counts by its version, from a user's own code."""

import os
import re
from functools import cache
from pathlib import Path

_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@cache
def is_installed(library: str, place: Path) -> bool:
    """`pip install --target` can put libraries among a user's files, so there its lists decide."""
    if _INSTALL_FOLDERS & set(place.parts):
        return True
    lists = (place.parent / record / "RECORD" for record in _versions(library, place))
    return any(
        line.startswith((f"{place.name}/", f"{place.name},"))
        for path in lists
        if path.is_file()
        for line in path.read_text(encoding="utf-8").splitlines()
    )


def installed_version(library: str, place: Path) -> str:
    """From the installer's records; for a name that differs from its distribution's, its date."""
    versions = set(_versions(library, place).values())
    return " ".join(sorted(versions)) or f"installed at {place.stat().st_mtime_ns}"


def _versions(library: str, place: Path) -> dict[str, str]:
    record = re.compile(rf"{re.escape(library)}(?:_\w+)?-(.+)\.dist-info", re.IGNORECASE)
    return {name: found[1] for name in _records(place.parent) if (found := record.fullmatch(name))}


@cache
def _records(folder: Path) -> list[str]:
    """Listed once, since a process goes on with the libraries that it has loaded."""
    return [name for name in os.listdir(folder) if name.endswith(".dist-info")]
