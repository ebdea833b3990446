"""Keeps a setting in someone else's run from importing a module that the user has not allowed."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from stages.core.errors import UserError

_allowed: ContextVar[Collection[str] | None] = ContextVar("allowed", default=None)


@contextmanager
def allowing_only(modules: Collection[str]) -> Iterator[None]:
    """Within the block, settings come from a record and not from the user."""
    token = _allowed.set(modules)
    try:
        yield
    finally:
        _allowed.reset(token)


def check_allowed(place: str, dotted: str) -> None:
    """A stage calls this before importing what one of its parameters names."""
    allowed = _allowed.get()
    if allowed is not None and not is_within(dotted, allowed):
        raise UserError(
            f"{place} names {dotted!r}, which is not one of Rankline's own choices. Importing it "
            f"runs its code; if you trust it, add allow={dotted.partition('.')[0]}."
        )


def is_within(dotted: str, modules: Collection[str]) -> bool:
    return any(f"{dotted}.".startswith(f"{module}.") for module in modules)
