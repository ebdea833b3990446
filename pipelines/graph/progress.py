"""The listener that a running graph reports to."""

from pipelines.graph.nodes import Node
from stages.core.loop import Drain


class Progress:
    """Hears how a run is going. This one tells nobody."""

    def say(self, message: str) -> None: ...

    def node_started(self, name: str, node: Node) -> None: ...

    def drained(self, drain: Drain) -> None: ...

    def node_ended(self) -> None: ...
