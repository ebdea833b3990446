"""The engine's own config keys."""

from dataclasses import dataclass

from stages.core.errors import UserError


@dataclass(frozen=True)
class RunSettings:
    """Each field is a top-level key."""

    seed: int = 0
    home: str = "runs"
    summary: str | None = None
    eager: bool = False
    """Run a loop's stages one by one and time each. The results are the same."""
    dry_run: bool = False
    """Say what would run and why, and run nothing."""
    promote: str | None = None
    """Where in MLflow's registry a model goes if it passes the gate, as models:/NAME@ALIAS."""

    def __post_init__(self) -> None:
        if not self.home:
            raise UserError("home is empty; name a folder.")


@dataclass(frozen=True)
class CacheSettings:
    """The `cache` section."""

    enabled: bool = True
    checkpoint_seconds: float = 2.0

    def __post_init__(self) -> None:
        if not self.checkpoint_seconds >= 0:
            raise UserError("cache.checkpoint_seconds must be 0 or more.")


@dataclass(frozen=True)
class ClusterSettings:
    """The `cluster` section, which `cluster=dask` turns on."""

    workers: int | None = None
    address: str | None = None
    """A running scheduler's. Without it, the run starts workers of its own."""
    nccl: bool = True
    retries: int = 2
    """How many lost workers a run survives."""
    timeout: float = 30.0
    """The seconds to wait for the scheduler at `address`, and for its workers."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise UserError(f"cluster.workers must be at least 1, not {self.workers}.")
        if self.address == "":
            raise UserError("cluster.address is empty; give the scheduler's, or set it to null.")
        if self.retries < 0:
            raise UserError(f"cluster.retries must be 0 or more, not {self.retries}.")
        if not 0 < self.timeout < float("inf"):
            raise UserError(f"cluster.timeout must be some seconds above 0, not {self.timeout}.")


@dataclass(frozen=True)
class SweepSettings:
    """The `sweep` section: what a sweep ranks its jobs by."""

    metric: str | None = None
    higher_is_better: bool | str = True
    """Or the dotted name of a function that tells from the metric's name."""
    measure: str | None = None
    """The dotted name of a function that says what a run's score depends on, besides its model."""
    metrics: str | None = None
    """The dotted name of a function that lists, from a config, the metrics its run will have."""


@dataclass(frozen=True)
class TrackingSettings:
    """The `tracking` section."""

    enabled: bool = True
    uri: str | None = None
    experiment: str | None = None
    """Falls back to the active run's, then to MLFLOW_EXPERIMENT_NAME, then to `rankline`."""

    def __post_init__(self) -> None:
        if self.experiment == "":
            raise UserError("tracking.experiment is empty; give it a name.")
