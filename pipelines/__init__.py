"""The engine that wires stages into graphs, and runs, caches and records them."""
