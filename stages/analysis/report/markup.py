"""Builds HTML and SVG in which everything but our own elements is escaped."""

from collections.abc import Iterable, Sequence
from html import escape


class Markup(str):
    """Text that is already HTML."""


def tag(element: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` and `text_anchor` become class and text-anchor. Floats keep one decimal."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
    )
    content = "".join(c if isinstance(c, Markup) else escape(str(c)) for c in children)
    return Markup(f"<{element}{written}>{content}</{element}>")


def svg(width: float, height: float, label: str, parts: Iterable[Markup]) -> Markup:
    box = f"0 0 {width:.0f} {height:.0f}"
    return tag("svg", *parts, viewBox=box, role="img", aria_label=label)


def table(
    heads: Sequence[object], rows: Iterable[Sequence[object]], is_text: bool = False
) -> Markup:
    """One of numbers scrolls sideways where it does not fit, and one of text wraps."""
    lines = [tag("tr", *(tag("th", head) for head in heads))] if heads else []
    lines += [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return tag("div", tag("table", *lines), class_="table text" if is_text else "table")


def _attribute(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else escape(str(value))
