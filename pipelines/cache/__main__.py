"""Lists or prunes the cache. Recorded runs never need it."""

import argparse
import re
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pipelines.cache.folder import Cache

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([KMGT]?)B?", re.IGNORECASE)
_SECONDS_A_DAY = 86_400


def listing(cache: Cache) -> str:
    entries = cache.entries()
    lines = [
        f"{datetime.fromtimestamp(status.st_mtime):%Y-%m-%d %H:%M}  "
        f"{_megabytes(status.st_size):>12}  {path.name.partition('.')[0]}"
        for path, status in entries
    ]
    total = _megabytes(sum(status.st_size for _, status in entries))
    return "\n".join([*lines, f"{len(entries)} entries, {total}, in {cache.folder}"])


def prune(cache: Cache, max_size: float | None = None, unused_days: float | None = None) -> str:
    """Removes the least recently used entries first; with neither limit, all of them."""
    total, removed = 0, []
    for path, status in cache.entries():
        total += status.st_size
        idle_days = (time.time() - status.st_mtime) / _SECONDS_A_DAY
        if (
            (max_size is None and unused_days is None)
            or (max_size is not None and total > max_size)
            or (unused_days is not None and idle_days > unused_days)
        ):
            path.unlink(missing_ok=True)
            removed.append(status.st_size)
    cache.remove_leftovers()
    return f"Removed {len(removed)} entries, {_megabytes(sum(removed))}, from {cache.folder}"


def size(text: str) -> float:
    if not (found := _SIZE.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"write a size such as 500MB or 20GB, not {text!r}")
    return float(found[1]) * 1000 ** " KMGT".index(found[2].upper() or " ")


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.2f} MB"


def main(words: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("rankline cache", description=__doc__)
    parser.add_argument("action", choices=["list", "prune"], help="with no limit, prune empties it")
    parser.add_argument("--home", type=Path, default=Path("runs"), help="default: runs")
    parser.add_argument("--max-size", type=size, help="prune down to this size, such as 20GB")
    parser.add_argument(
        "--unused-days", type=float, help="prune what has not been used for so long"
    )
    options = parser.parse_args(words)
    home = options.home.expanduser()
    if not home.is_dir():
        parser.error(f"there is no folder {home}; set --home")
    try:
        if options.action == "list":
            print(listing(Cache(home)))
        else:
            print(prune(Cache(home), options.max_size, options.unused_days))
    except OSError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
