"""Spells column names for Hydra, which reads `true`, `1e3` and `max(x)` as other things."""

import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from stages.core.hints import alternatives

_INDEX = re.compile(r"0|-?[1-9][0-9]*")
_QUOTED = re.compile(r"""\s*('(?:\\.|[^'])*'|"(?:\\.|[^"])*")""")
_SWEEP = re.compile(r"(choice|range|glob|interval|shuffle|sort|tag)\(.*\)")


def takes_names(key: str, hint: Any) -> bool:
    """Whether a setting holds a column, or a list or mapping of names."""
    kinds = set(_innermost(hint))
    if set(alternatives(hint)) == kinds:
        return kinds == {int, str} and not key.startswith("memory.")
    return str in kinds and kinds <= {int, str}


def quoted_names(value: str, hint: Any, is_sweep: bool) -> str:
    """`value` with quotes around each name that needs them. Indices and sweeps stay as they are."""
    if is_sweep and _SWEEP.fullmatch(value):
        return value
    choices = _items(value) if is_sweep else [value]
    return ",".join(each if each == "null" else _quoted(each, hint) for each in choices)


def literal(text: str) -> str:
    """An override's value that gives `text`, whatever it holds."""
    if text == "???":  # OmegaConf's mark for a value that is not set
        return _text('${oc.select:_,"???"}')
    return _text(re.sub(r"(\\*)\$\{", r"\1\1\\${", text))


def literal_mapping(mapping: dict[Any, Any]) -> str:
    """Hydra has no quotes for a key, so a mapping that needs them goes as Python's text for it."""
    plain = "{" + ",".join(f"{name}:{value}" for name, value in mapping.items()) + "}"
    return plain if "${" not in plain and _read(plain) == mapping else literal(repr(mapping))


def _innermost(hint: Any) -> Iterator[Any]:
    for member in alternatives(hint):
        parts = [part for part in get_args(member) if part is not ...]
        if get_origin(member) in (tuple, list, dict):
            yield from (kind for part in parts for kind in _innermost(part))
        else:
            yield member


def _quoted(text: str, hint: Any) -> str:
    containers = {get_origin(member): get_args(member) for member in alternatives(hint)}
    brackets, inside = text[:1] + text[-1:], text[1:-1]
    if brackets == "[]" and (parts := containers.get(tuple) or containers.get(list)):
        return f"[{','.join(_quoted(item, parts[0]) for item in _items(inside))}]"
    if brackets == "{}" and dict in containers:
        return _mapping(text)
    if _INDEX.fullmatch(text) and alternatives(hint) != (str,):
        return text
    return text if isinstance(_read(text), str) else _text(text)


def _mapping(text: str) -> str:
    if ("\\" in text or "${" in text) and _read(text) is not None:  # In Hydra's own syntax.
        return text
    pairs = [item.rpartition(":") for item in _items(text[1:-1])]
    names = (name.strip() for name, _, _ in pairs)
    names = (_read(name) if _QUOTED.fullmatch(name) else name for name in names)
    return literal_mapping(dict(zip(names, (_read(pair[2]) for pair in pairs), strict=True)))


def _items(text: str) -> list[str]:
    """Splits at the commas outside quotes and brackets, or at all if the brackets do not pair."""
    items, depth, start, at = [], 0, 0, 0
    while at < len(text):
        opens_item = at == start or text[at - 1] in "[,"
        if opens_item and (quoted := _QUOTED.match(text, at)):
            at = quoted.end()
            continue
        depth += (text[at] in "([{") - (text[at] in ")]}")
        if text[at] == "," and not depth:
            items.append(text[start:at])
            start = at + 1
        at += 2 if text[at] == "\\" and text[at + 1 : at + 2] == "," else 1
    items += text[start:].split(",") if depth else [text[start:]]
    return [item.strip() for item in items] if text.strip() else []


def _read(text: str) -> Any:
    """What Hydra makes of `text`, or None if that is not one value."""
    try:
        parsed = OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return None
    return None if parsed.is_sweep_override() else parsed.value()


def _text(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
