"""Reads the client's answers alike, whichever kind of store gives them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mlflow.exceptions import MlflowException

# MLflow's own code, and Unity Catalog's.
ABSENT = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")
PRESENT = ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS")


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise


def all_pages(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    page = search(*arguments)
    yield from page
    while token := getattr(page, "token", None):
        page = search(*arguments, page_token=token)
        yield from page
