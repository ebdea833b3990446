"""The engine that wires stages into graphs, and runs, caches and records them."""

import stages  # noqa: F401  (installs the hook for the import paths of earlier releases)
