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
    return any(_lists(record, place) for record in _versions(library, place))


@cache
def installed_version(library: str, place: Path) -> str:
    """The version in the installer's records, or the library's date if they do not list it."""
    versions = set(_versions(library, place).values()) or _listing_version(library, place)
    return " ".join(sorted(versions)) or f"installed at {place.stat().st_mtime_ns}"


def _listing_version(library: str, place: Path) -> set[str]:
    """Finds a library such as sklearn, whose distribution has another name, by its files."""
    records = _records(place.parent)
    for record in sorted(
        records, key=lambda r: len(set(library) ^ set(r.partition("-")[0].lower()))
    ):
        if _lists(record, place):
            return {record.removesuffix(".dist-info").partition("-")[2]}
    return set()


def _lists(record: str, place: Path) -> bool:
    path = place.parent / record / "RECORD"
    lines = path.read_text(encoding="utf-8").splitlines() if path.is_file() else []
    return any(line.startswith((f"{place.name}/", f"{place.name},")) for line in lines)


def _versions(library: str, place: Path) -> dict[str, str]:
    record = re.compile(rf"{re.escape(library)}(?:_\w+)?-(.+)\.dist-info", re.IGNORECASE)
    return {name: found[1] for name in _records(place.parent) if (found := record.fullmatch(name))}


@cache
def _records(folder: Path) -> list[str]:
    """Listed once, since a process goes on with the libraries that it has loaded."""
    return [name for name in os.listdir(folder) if name.endswith(".dist-info")]
