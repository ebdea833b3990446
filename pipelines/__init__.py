"""The engine that wires stages into graphs, and runs, caches and records them."""

RELEASE = "0.2.0"
"""Recorded in each run's manifest. Installed metadata would lag behind a checkout."""
