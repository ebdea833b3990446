"""Lets Hydra build its argument parser on Python 3.14."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def unchecked_help() -> Iterator[None]:
    """argparse now checks each help as it is added, and Hydra gives one that is not yet text."""
    check = getattr(argparse.ArgumentParser, "_check_help", None)
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        yield
    finally:
        argparse.ArgumentParser._check_help = check  # type: ignore[attr-defined]
