"""What every report is made of: the page, its verdict, and sections of tables and figures."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from stages.analysis.report.markup import Markup, tag

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def write_page(path: Path, title: str, facts: Iterable[object], body: Iterable[str]) -> None:
    header = tag("header", tag("h1", title), tag("p", " · ".join(map(str, filter(None, facts)))))
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}{tag('style', _style())}</head>{tag('body', header, *body)}</html>\n"
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def verdict(headline: str, details: Iterable[str | None] = (), tone: str = "") -> Markup:
    """`tone` is `better`, `worse` or anything else, for a plain statement."""
    lines = (tag("p", detail) for detail in details if detail)
    return tag("section", tag("p", headline, class_="headline"), *lines, class_=f"verdict {tone}")


def section(heading: str, *parts: str) -> str:
    """Nothing, if it has no parts."""
    return tag("section", tag("h2", heading), *parts) if any(parts) else ""


def warnings(texts: Iterable[str]) -> str:
    items = [tag("li", text) for text in texts]
    listed = tag("section", tag("h2", "Warnings"), tag("ul", *items), class_="warnings")
    return listed if items else ""


def figures(drawn: Iterable[Markup]) -> str:
    drawn = list(drawn)
    return tag("div", *drawn, class_="figures") if drawn else ""


def figure(name: str, remark: str, chart: Markup) -> Markup:
    return tag("figure", tag("figcaption", tag("b", name), f" {remark}"), chart)


def side_by_side(*sections: str) -> Markup:
    """One under the other, on a narrow screen."""
    return tag("div", *sections, class_="pair")


def hint(text: str) -> Markup:
    return tag("p", text, class_="hint")


def number(value: float | None, form: str = ".4f") -> str:
    return "-" if value is None else format(value, form)


@cache
def _style() -> Markup:
    return Markup(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))
