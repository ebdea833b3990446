"""Questions about type annotations."""

from collections.abc import Mapping
from functools import cache
from types import MappingProxyType, NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints


@cache
def type_hints(target: Any) -> Mapping[str, Any]:
    """The annotations of a function or class, resolved once: every job of a sweep asks again."""
    return MappingProxyType(get_type_hints(target))


def alternatives(hint: Any) -> tuple[Any, ...]:
    """The members of a union other than None, or the hint alone."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    return tuple(member for member in members if member is not NoneType)


def allows_none(hint: Any) -> bool:
    return get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint)


def wrapped_by(generic: type, hint: Any) -> Any:
    """T if `hint` is `generic[T]` or `generic[T] | None`, and otherwise None."""
    members = alternatives(hint)
    if len(members) != 1 or (get_origin(members[0]) or members[0]) is not generic:
        return None
    return next(iter(get_args(members[0])), Any)


def fits(given: Any, wanted: Any) -> bool:
    """Whether every value of `given` is one of `wanted`. None fits anywhere, as it skips stages."""
    return all(any(_fits(g, w) for w in alternatives(wanted)) for g in alternatives(given))


def _fits(given: Any, wanted: Any) -> bool:
    if given is Any or wanted is Any or given == wanted:
        return True
    given_class, wanted_class = get_origin(given) or given, get_origin(wanted) or wanted
    if not (isinstance(given_class, type) and isinstance(wanted_class, type)):
        return False
    if getattr(wanted_class, "_is_protocol", False):
        return wanted_class in given_class.__mro__
    if not issubclass(given_class, wanted_class):
        return False
    given_items, wanted_items = get_args(given), get_args(wanted)
    if not given_items or not wanted_items:
        return True
    if given_class is tuple and (wanted_class is not tuple or wanted_items[-1] is ...):
        return all(fits(item, wanted_items[0]) for item in given_items if item is not ...)
    if given_class is tuple and len(given_items) != len(wanted_items):
        return False
    return all(map(fits, given_items, wanted_items))


def spelled(hint: Any) -> str:
    """A hint as it is written in source, without module names."""
    origin = get_origin(hint)
    if origin in (Union, UnionType):
        return " | ".join(map(spelled, get_args(hint)))
    if origin is Literal:
        return " | ".join(map(repr, get_args(hint)))
    if origin is not None:
        return f"{origin.__name__}[{', '.join(map(spelled, get_args(hint)))}]"
    return {NoneType: "None", ...: "..."}.get(hint) or getattr(hint, "__name__", str(hint))
