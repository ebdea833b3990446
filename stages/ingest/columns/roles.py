"""Decides which of a table's columns are features, and which the label, query id and so on."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from stages.core.errors import UserError
from stages.core.types import Schema
from stages.ingest.columns.names import (
    SEARCH_NUMBER,
    UNNAMED,
    USUAL_NAMES,
    Names,
    is_id_name,
    is_unit_name,
    name_key,
)
from stages.ingest.columns.targets import Extras
from stages.ingest.messages import listed, quoted
from stages.ingest.params import LOG_ROLES, MAX_FEATURES, ROLES, DataParams

_SUSPECT_NAMES = {
    **{key: role for role, keys in USUAL_NAMES.items() for key in keys},
    "initscore": "base_margin",
    **dict.fromkeys(("weight", "sampleweight"), "weight"),
    **dict.fromkeys(("queryweight", "groupweight"), "query_weight"),
    "position": "position",
    **dict.fromkeys(("id", "rowid", "index", "itemid", "productid"), "doc"),
}
_ID_NAME = re.compile(r"(?i:(^|[\W_])((uu|gu)?id|idx)|^level_0|^row_?(nr|num|number))$|[a-z]I[dD]$")


@dataclass(frozen=True)
class Plan:
    features: tuple[str, ...]
    roles: dict[str, str]
    categorical: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)
    margins: tuple[str, ...] = ()
    extras: Extras = field(default_factory=Extras)
    """As this table spells them."""


def named_columns(
    params: DataParams, schema: Schema | None, others: Iterable[Any] = ()
) -> set[str]:
    """The keys of the names of the roles, of the schema's features and of the `others`."""
    named = [*(getattr(params, role) for role in ROLES), *others]
    if schema is not None:
        named += [*schema.names, *schema.roles.values()]
    return {name_key(name) for name in named if isinstance(name, str)}


def found_extras(asked: Extras, names: Names) -> Extras:
    """With the units that the table has unasked, and without the outcomes that it lacks."""
    named = set(map(names.find, asked.units))
    likely = (n for n in names.all if is_unit_name(n) and n not in named)
    outcomes = tuple(filter(names.find, asked.outcomes))
    return replace(asked, likely_units=tuple(likely), outcomes=outcomes)


def spelt_extras(extras: Extras, names: Names) -> Extras:
    return Extras(
        tuple(names.require(name, "evaluation.segments") for name in extras.segments),
        tuple(names.require(name, "evaluation.units") for name in extras.units),
        tuple(names.find(name) or name for name in extras.likely_units),
        tuple(names.require(name, "compare.guardrails") for name in extras.outcomes),
    )


def names_in_training(names: Names, schema: Schema, only_scoring: bool) -> tuple[str, ...]:
    """Without a header, columns are known only by their place in the training data."""
    trained, label = schema.headerless, schema.roles.get("label")
    if label is None:
        return names.all
    if not trained:
        raise UserError(
            f"{names.source} has no header, and the training data had one. Add it, or set "
            "data.header=true if it is there."
        )
    layouts = [trained]
    if only_scoring:
        layouts += [tuple(name for name in trained if name != label), schema.names]
    for layout in layouts:
        if len(layout) == len(names.all):
            return layout
    raise UserError(
        f"{names.source} has {len(names.all)} columns, and the training data had "
        f"{len(trained)}. Without a header they must be the same, in the same order."
    )


def plan_training(
    names: Names, params: DataParams, has_header: bool, outcomes: Collection[str] = ()
) -> Plan:
    ignored = {names.require(column, "data.ignore") for column in params.ignore}
    categorical = {names.require(column, "data.categorical") for column in params.categorical}
    roles = {
        role: names.require(getattr(params, role), f"data.{role}")
        for role in ROLES
        if getattr(params, role) is not None
    }
    named = set(filter(None, map(names.find, params.features or ())))
    ignored -= {roles.get(role) for role in LOG_ROLES}
    _check_one_use(roles, ignored, categorical)
    _check_one_use(roles, ignored, named, "features")
    for role in USUAL_NAMES:
        if role not in roles and (
            found := names.usual(role, {*roles.values(), *ignored, *categorical, *named})
        ):
            roles[role] = found
    _number_searches(names, roles, params)
    if "label" not in roles and params.qrels is None:
        raise UserError(
            f"{names.source}: no column is named {listed(USUAL_NAMES['label'])}. Set data.label "
            + (
                f"to one of {listed(names.all)}."
                if has_header
                else "to its index from 0, as the file has no header; -1 is the last."
            )
        )
    if params.features is not None:
        chosen = {
            name for wanted in params.features for name in names.matching(wanted, "data.features")
        }
        ignored |= set(names.all) - chosen
    ignored |= {names.require(name, "compare.guardrails") for name in outcomes}
    plan = plan_features(names, roles, ignored, categorical, named)
    return replace(plan, notes=[*_notes_of_indices(names, params), *plan.notes])


def _notes_of_indices(names: Names, params: DataParams) -> Iterator[str]:
    """A number means a place, which can surprise where the names are numbers too."""
    settings: dict[str, Collection[int | str]] = {role: [getattr(params, role)] for role in ROLES}
    settings |= {key: getattr(params, key) or () for key in ("features", "ignore", "categorical")}
    for key, columns in settings.items():
        for index in (column for column in columns if isinstance(column, int)):
            if names.find(str(index)) not in (None, found := names.find(index)):
                yield (
                    f"In data.{key}, {index} is a place from 0, and so the column {quoted(found)}. "
                    f"For the column named {index}, put quotes around it."
                )


def plan_features(
    names: Names,
    roles: dict[str, str],
    ignored: set[str],
    categorical: set[str],
    named: Collection[str] = (),
) -> Plan:
    # The document id is a feature too if a setting names it as one.
    own = {name for name in roles.values() if name not in named and name not in categorical}
    taken = {*own, *names.margin_columns(roles), *ignored, SEARCH_NUMBER}
    features = tuple(n for n in names.all if n not in taken and not _is_unnamed(n))
    if len(features) > MAX_FEATURES:
        raise UserError(f"{names.source} has more columns than the limit of {MAX_FEATURES:,}.")
    notes = [
        f"Column {quoted(name)} has no name, so it is not used. Name it to make it a feature."
        for name in names.all
        if name not in taken and _is_unnamed(name)
    ]
    for name in features:
        role = _SUSPECT_NAMES.get(name_key(name))
        is_id = role in ("query", "doc") or _ID_NAME.search(name)
        if name not in named and ((role and roles) or (is_id and name not in categorical)):
            other_remedy = f"set data.{role} to it, or " if role and role not in roles else ""
            other_remedy *= bool(roles)
            is_key = is_id_name(name) and name_key(name) != "id" and name not in categorical
            notes.append(
                f"Column {quoted(name)} is used as a feature. If it is not one, {other_remedy}"
                "leave it out (add it to data.ignore)"
                f"{', or declare it categorical (data.categorical)' if is_key else ''}."
            )
    return Plan(features, roles, frozenset(categorical), notes)


def plan_later(names: Names, params: DataParams, schema: Schema, by_position: bool) -> Plan:
    """Finds the training data's features by name. Any other column may be absent."""
    features = [] if by_position else [names.find(name) for name in schema.names]
    taken = {name for name in features if name is not None}
    ignored = {names.find(column) for column in params.ignore}
    roles: dict[str, str] = {}
    notes = []
    for role in ROLES:
        setting, stored = getattr(params, role), schema.roles.get(role)
        if setting is None and role in ("baseline", "split", "time"):
            ignored.add(stored and names.find(stored))
            continue
        # An index described the training file, whose columns may have been in another order.
        wanted = [stored] if isinstance(setting, int) and stored else [setting, stored]
        if role == "base_margin" and isinstance(setting, str):
            wanted = [setting]
        elif setting is not None and not _is_as_trained(setting, stored):
            wanted = [names.require(setting, f"data.{role}")]
        found = (names.find_role(name, role) for name in wanted if name is not None)
        name = next(filter(None, found), None)
        if name is None and (usual := names.usual(role, {*taken, *roles.values()})):
            if role != "base_margin" or (stored and setting is None):
                name = usual
            elif usual not in ignored and setting is None:
                notes.append(
                    f"{names.source}: column {quoted(usual)} is not used, as the training data "
                    "had no base margins. To start from it, set data.base_margin."
                )
        if name is not None:
            roles[role] = name
    _number_searches(names, roles, params)
    margins = names.margin_columns(roles)
    used = {*taken, *ignored, *roles.values(), *margins}
    others = [name for name in names.all if name not in used]
    if by_position:
        if len(others) != len(schema.names):
            raise UserError(
                f"{names.source} has {len(others)} feature columns, and the training data had "
                f"{len(schema.names)}. Give it the same columns, or a header that names them."
            )
        return Plan(tuple(others), roles, notes=notes, margins=margins)
    if absent := [name for name, found in zip(schema.names, features, strict=True) if not found]:
        raise UserError(
            f"{names.source} lacks the training data's column {listed(absent)}. Add it, empty if "
            f"it is unknown. It has {listed(names.all)}."
        )
    if len(taken) < len(features):
        raise UserError(f"{names.source}: write the column names exactly as in the training data.")
    return Plan(tuple(filter(None, features)), roles, notes=notes, margins=margins)


def _number_searches(names: Names, roles: dict[str, str], params: DataParams) -> None:
    if SEARCH_NUMBER in names.all and not params.single_query:
        roles.setdefault("query", SEARCH_NUMBER)


def _is_as_trained(setting: int | str, stored: str | None) -> bool:
    return stored is not None and (
        isinstance(setting, int) or name_key(setting) == name_key(stored)
    )


def _is_unnamed(name: str) -> bool:
    """An empty header cell, or pandas' row numbers."""
    return not name or name.startswith((UNNAMED, "__index_level_"))


def _check_one_use(
    roles: dict[str, str], ignored: set[str], features: set[str], setting: str = "categorical"
) -> None:
    uses = [
        *roles.items(),
        *(("ignore", n) for n in ignored),
        *((setting, n) for n in features),
    ]
    first_use: dict[str, str] = {}
    for key, name in uses:
        if first_use.setdefault(name, key) != key and (first_use[name], key) != ("doc", setting):
            raise UserError(
                f"Column {quoted(name)} is in both data.{first_use[name]} and data.{key}. Keep one."
            )
