"""Per-query ordering and the caches that ranking objectives and metrics share."""

from stages.core.ranking.gain import Relevance, discounts_of
from stages.core.ranking.layout import QueryLayout, lay_out
from stages.core.ranking.order import order_by

__all__ = ["QueryLayout", "Relevance", "discounts_of", "lay_out", "order_by"]
