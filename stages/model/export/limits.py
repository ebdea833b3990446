"""The sizes at which search engines, as they come, stop taking a model.

Each is a setting of the engine, so a larger model is exported with a note.
"""

from dataclasses import dataclass

from stages.core.types import Forest

_MB = 1 << 20


@dataclass(frozen=True)
class Limit:
    most: int
    """In bytes."""
    holder: str
    remedy: str

    def notes(self, size: int, forest: Forest) -> list[str]:
        """None if `forest`, which takes `size` bytes, is within the limit."""
        if size <= self.most:
            return []
        # A tenth is kept spare, as other trees will not be of just the same size.
        trees = max(int(0.9 * len(forest) * self.most / size), 1)
        return [
            f"The model takes {size / _MB:,.1f} MB, and by default {self.holder} holds "
            f"{self.most / _MB:g} MB. {self.remedy}, or train about {trees:,} trees: "
            f"blend.max_trees={trees} for a blend."
        ]


REQUEST = Limit(100 * _MB, "a request", "Raise http.max_content_length")
PLUGIN_CACHE = Limit(10 * _MB, "the plugin's cache of compiled models", "Raise ltr.caches.max_mem")
CACHED_NODE_BYTES = 32
ZOOKEEPER = Limit(_MB, "SolrCloud's model store", "There, load it through a DefaultWrapperModel")
