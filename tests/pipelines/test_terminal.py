"""Text that the terminal's encoding lacks."""

import io
import signal
import sys

import pytest

from pipelines.records.terminal import TerminalProgress, as_command


def print_as_a_command(text):
    with as_command():
        print(text, flush=True)


# A sweep's job in a launcher's process shows its results outside any command.
@pytest.mark.parametrize("show", [print_as_a_command, TerminalProgress().show])
@pytest.mark.parametrize(
    ("encoding", "errors", "shown"),
    [
        ("latin-1", "strict", r"\u0141ód\u017a \udce9"),
        ("ascii", "surrogateescape", r"\u0141\xf3d\u017a \udce9"),
        ("utf-8", "strict", r"Łódź \udce9"),
    ],
)
def test_any_name_can_be_printed(show, encoding, errors, shown, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding, errors))
    show("Łódź \udce9")
    assert sys.stdout.buffer.getvalue().decode(encoding) == shown + "\n"
