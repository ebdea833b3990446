"""A pipeline's typed graph: declared in YAML, wired, and checked before any work."""

from pipelines.graph.nodes import stage_nodes
from pipelines.graph.wiring import build_graph

__all__ = ["build_graph", "stage_nodes"]
