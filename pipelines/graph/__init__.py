"""A pipeline's typed graph: declared in YAML, wired, and checked before any work."""

from pipelines.graph.nodes import (
    Carry,
    Edge,
    Graph,
    Node,
    RepeatNode,
    StageNode,
    Types,
    stage_nodes,
    stages_of,
)
from pipelines.graph.wiring import build_graph, check_edge

__all__ = [
    "Carry",
    "Edge",
    "Graph",
    "Node",
    "RepeatNode",
    "StageNode",
    "Types",
    "build_graph",
    "check_edge",
    "stage_nodes",
    "stages_of",
]
