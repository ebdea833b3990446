"""The engine's own config keys."""

from dataclasses import dataclass

from pipelines.errors import UserError


@dataclass(frozen=True)
class RunSettings:
    """Each field is a top-level key."""

    seed: int = 0
    home: str = "runs"
    summary: str | None = None
    eager: bool = False
    """Run a loop's stages one by one and time each. The results are the same."""

    def __post_init__(self) -> None:
        if not self.home:
            raise UserError("home is empty; name a folder.")


@dataclass(frozen=True)
class TrackingSettings:
    """The `tracking` section."""

    enabled: bool = True
    uri: str | None = None
    experiment: str = "rankline"

    def __post_init__(self) -> None:
        if not self.experiment:
            raise UserError("tracking.experiment is empty; give it a name.")
