"""Plans a resolved config, and runs its graph node by node."""

from pipelines.graph.progress import Progress
from pipelines.runner.runner import Caching, Kept, Outcome, Runner

__all__ = ["Caching", "Kept", "Outcome", "Progress", "Runner"]
