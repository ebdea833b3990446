"""Per-query ordering and the caches that ranking objectives and metrics share."""

from stages.ranking.gain import Relevance
from stages.ranking.layout import QueryLayout, lay_out
from stages.ranking.order import order_by

__all__ = ["QueryLayout", "Relevance", "lay_out", "order_by"]
