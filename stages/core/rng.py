"""Named random streams.

A draw is a pure function of (seed, purpose, round, id), so there is no state to advance: the seed
and the purposes are the whole of it.
"""

import hashlib
from typing import Any

GENERATOR = "splitmix64-counter-1"


class Streams:
    """Hands each purpose its own key, and remembers which were asked for."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._keys: dict[str, int] = {}

    def key(self, purpose: str) -> int:
        """A non-negative 63-bit key, which fits a signed kernel argument."""
        digest = hashlib.sha256(f"{self.seed}/{purpose}".encode()).digest()
        return self._keys.setdefault(purpose, int.from_bytes(digest[:8], "little") >> 1)

    @property
    def purposes(self) -> list[str]:
        return sorted(self._keys)

    def state(self) -> dict[str, Any]:
        return {"generator": GENERATOR, "seed": self.seed, "keys": dict(sorted(self._keys.items()))}
