"""Where the pickles of the first release look for the parts of a model."""

from stages.core.types import Forest, Model, Schema, Task

__all__ = ["Forest", "Model", "Schema", "Task"]
