"""Writes docs/reference.md from the docstrings of the public names.

Run it as `python -m tests.docs.reference`.
"""

import inspect
import re
import textwrap
from pathlib import Path

import rankline
from rankline.estimators.base import Estimator
from rankline.estimators.parameters import Parameters

PAGE = Path(__file__).resolve().parents[2] / "docs" / "reference.md"
OPENING = """# Python reference

Look up an argument, a result's shape or an error here; [Python](python.md) has the examples.
`help(rankline.Ranker)` shows the same text, and `rankline.__version__` gives the release.

<!-- Made from the docstrings by `python -m tests.docs.reference`. Edit those, not this page. -->"""
SHARED = "Every estimator"
FIRST = ["Ranker", "Regressor", "Classifier", SHARED, "compare", "run", "open_run", "Run", "load"]
TABLES = {"Args": "Argument", "Attributes": "Attribute", "Raises": "Raises"}


def public_names():
    """By heading, each class or function, in the page's order."""
    names = {name: getattr(rankline, name) for name in rankline.__all__} | {SHARED: Estimator}
    callback = names.pop("callback")
    names |= {f"callback.{name}": getattr(callback, name) for name in callback.__all__}
    return {name: names[name] for name in [*FIRST, *names]}


def members(kind):
    """The public methods and properties that Rankline defines, less those shown elsewhere."""
    if not inspect.isclass(kind) or rankline.callback.TrainingCallback in kind.__bases__:
        return {}
    shown = Estimator.__mro__ if kind is not Estimator else ()
    ours = ("rankline.", "pipelines.", "stages.")
    return {
        name: member
        for base in kind.__mro__[::-1]
        if base.__module__.startswith(ours) and base not in shown
        for name, member in vars(base).items()
        if not name.startswith("_") and isinstance(member, property | type(members))
        if getattr(member, "__module__", ours[0]).startswith(ours)
    }


def arguments(thing):
    """Without `self`, and without annotations, which the descriptions spell out."""
    if inspect.isclass(thing):
        thing = thing.__init__ if inspect.isfunction(thing.__init__) else None
    found = inspect.signature(thing).parameters.values() if callable(thing) else ()
    return [each.replace(annotation=each.empty) for each in found if each.name != "self"]


def sections(thing):
    """The docstring's paragraphs, as (heading, text). Plain ones have no heading."""
    text = inspect.getdoc(Parameters if thing is Estimator else thing) or ""
    text = text.removesuffix("\n\n" + inspect.getdoc(Parameters))
    for paragraph in re.split(r"\n\n(?=\S)", text):
        heading = re.match(r"(\w+):\n", paragraph)
        body = textwrap.dedent(paragraph[heading.end() :]) if heading else paragraph
        yield heading and heading[1], body


def entries(body):
    """A section's (names, description) pairs."""
    for entry in re.split(r"\n(?=\S)", body):
        names, _, description = " ".join(entry.split()).partition(": ")
        yield names.split(", "), description


def described(name, thing):
    """The call, unless users never make one or it has dozens of arguments, and the docstring."""
    if inspect.isfunction(thing) or name.startswith("callback."):
        call = f"{name}{inspect.Signature(arguments(thing))}"
        call = call.replace("<built-in function print>", "print")
        yield f"```text\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```"
    for heading, body in sections(thing):
        if heading in TABLES:
            rows = (
                (", ".join(f"`{each}`" for each in names), text.replace("|", r"\|"))
                for names, text in entries(body)
            )
            head = f"| {TABLES[heading]} | {'When' if heading == 'Raises' else 'Meaning'} |"
            yield "\n".join([head, "|---|---|", *(f"| {a} | {b} |" for a, b in rows)])
        elif heading in ("Example", "Examples"):
            yield f"```python\n{body}\n```"
        else:
            yield f"**{heading}:** {body}" if heading else body
    if thing is not Estimator and Estimator in getattr(thing, "__mro__", ()):
        yield f"It has the parameters and methods of [every estimator](#{anchor(SHARED)}) too."


def anchor(heading):
    return heading.lower().replace(" ", "-").replace(".", "")


def page():
    names = public_names()
    # `run` and `Run` would share an anchor.
    headings = {name: f"The {name} class" if name == "Run" else name for name in names}
    parts = [OPENING, ",\n".join(f"[{name}](#{anchor(headings[name])})" for name in names)]
    for name, thing in names.items():
        parts += [f"## {headings[name]}", *described(name, thing)]
        owner, first_names = "estimator" if thing is Estimator else name, {}
        for key, member in members(thing).items():
            first = first_names.setdefault(member, key)
            parts.append(f"### {owner}.{key}")
            parts += described(key, member) if first == key else [f"Another name for `{first}`."]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
