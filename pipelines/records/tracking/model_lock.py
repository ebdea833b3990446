"""A lock on a registered model, which holds between machines because the registry keeps it.

MLflow cannot set an alias on a condition. So a job sets an alias of a unique name, its claim, and
then reads them all. Of two jobs that do so at once, at least one sees the other's claim, withdraws
its own and tries again after a random pause. Unlike tags, aliases need no right that promoting
does not need already.
"""

import random
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mlflow.exceptions import MlflowException

_CLAIM = "rankline_lock_"
_SECONDS_TO_ACT = 15.0
# Longer than that, and than a last request with all its retries can take.
_SECONDS_UNTIL_ABANDONED = 120.0
_SECONDS_BETWEEN_LOOKS = 0.5


@contextmanager
def locked(client: Any, name: str, version: str) -> Iterator[float]:
    """Gives the `time.time()` after which the holder must start no change, as it may be replaced.

    The claim points at `version`, which may be any of the model's.
    """
    while True:
        _wait_until_unclaimed(client, name)
        claim, began = f"{_CLAIM}{uuid.uuid4().hex}", time.time()
        try:
            client.set_registered_model_alias(name, claim, version)
            if _claims(client, name) <= {claim}:
                yield began + _SECONDS_TO_ACT
                return
        finally:
            # One that stays behind is removed by the next job.
            with suppress(MlflowException):
                client.delete_registered_model_alias(name, claim)
        time.sleep(random.uniform(0, _SECONDS_BETWEEN_LOOKS))


def _wait_until_unclaimed(client: Any, name: str) -> None:
    """A claim's age is how long this job has watched it, so no two clocks need agree."""
    first_seen: dict[str, float] = {}
    while claims := _claims(client, name):
        now = time.monotonic()
        for claim in claims:
            if now - first_seen.setdefault(claim, now) >= _SECONDS_UNTIL_ABANDONED:
                _remove_abandoned(client, name, claim)
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _remove_abandoned(client: Any, name: str, claim: str) -> None:
    try:
        client.delete_registered_model_alias(name, claim)
    except MlflowException:
        # Another waiting job may have been quicker.
        if claim in _claims(client, name):
            raise


def _claims(client: Any, name: str) -> set[str]:
    aliases = client.get_registered_model(name).aliases
    return {alias for alias in aliases if alias.startswith(_CLAIM)}
