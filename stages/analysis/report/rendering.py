"""Fills the templates. Every value is escaped, and a name that is not there is an error."""

import json
import zlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stages.analysis.report import charts

if TYPE_CHECKING:
    import jinja2


def write_page(path: Path, template: str, **values: Any) -> None:
    page = templates().get_template(template).render(values)
    path.write_text(page, encoding="utf-8", errors="replace")


def load_templates() -> None:
    """Does ahead of time what the first page would wait for."""
    for name in templates().list_templates():
        templates().get_template(name)


@cache
def templates() -> "jinja2.Environment":
    import jinja2

    # Compiling takes far longer than filling. Jinja's key leaves out the options below.
    options = zlib.crc32(Path(__file__).read_bytes())
    found = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        bytecode_cache=jinja2.FileSystemBytecodeCache(pattern=f"rankline-{options}-%s"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.globals |= {"charts": charts}
    found.filters |= {f.__name__: f for f in (number, p_value, duration, setting, charts.shortened)}
    return found


def number(value: float | None, form: str = ".4f") -> str:
    return "-" if value is None else format(value, form)


def p_value(value: float | None) -> str:
    return "< 0.0001" if value is not None and value < 0.0001 else number(value)


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:,.{2 if seconds < 100 else 0}f} s"


def setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
