"""`data.sql` over `data.tables`. It runs once, and its result is read as a Parquet file.

Threads shuffle a join's rows. So each SELECT is planned on its own: every table in its FROM gets a
column of row numbers, by which the SELECT is then ordered.
"""

import re
from itertools import count, pairwise

import polars as pl

from stages.core.errors import UserError
from stages.ingest.formats.text import shared_format
from stages.ingest.matrix.reader import ReadOptions
from stages.ingest.messages import listed, quoted
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile, spelt
from stages.ingest.sources.scratch import Scratch, once_a_run, writing_in
from stages.ingest.table.sql_rewrite import Amender, explained
from stages.ingest.table.sql_text import (
    CLAUSES,
    JOIN_WORDS,
    LAST_CLAUSES,
    Tokens,
    add_order,
    find,
    names_in,
    text_of,
    tokens_of,
    word,
)
from stages.ingest.table.table import Table
from stages.ingest.table.typed import Spool, lazy_frame, readings_asked_by

_ROW_NUMBERS = r"^__row\d+$"
_NOT_ALIASES = {*JOIN_WORDS, *CLAUSES, "ON", "USING", "MATCH_CONDITION", ",", ""}
_SET_OPERATIONS = ("UNION", "INTERSECT", "EXCEPT")
_GROUP_ROWS = 1 << 17


def query_result(params: DataParams, threads: int) -> tuple[list[DataFile], list[str]]:
    """The result's file, and warnings."""
    files = params.table_files()
    inputs = repr(params), [(str(file), file.stamp()) for own in files.values() for file in own]
    return once_a_run("data.sql", params.made_at, lambda: _run(files, params, threads), inputs)


def _run(
    files: dict[str, list[DataFile]], params: DataParams, threads: int
) -> tuple[list[DataFile], list[str]]:
    spool, scratch = Spool(params), Scratch(params.limits.folder)
    result = DataFile(
        scratch.path / "result.parquet", url="the result of data.sql", scratch=scratch
    )
    remedy = f"Write a SELECT in Polars' SQL over {listed([*files])}, with exact column names."
    with explained("data.sql", remedy):
        tokens, planner = tokens_of(params.sql or ""), _Planner()
        names, asked = {*names_in(tokens)}, readings_asked_by(tokens)
        takes_all = re.search(r"(?i)(SELECT|DISTINCT|[,.)]) ?\*|COLUMNS|NATURAL", text_of(tokens))
        for name, own in files.items():
            source = spelt((params.tables or {})[name])
            if shared_format(own, f"data.tables.{name}", source, params) == "libsvm":
                raise UserError(f"data.tables.{name}: {source} is LibSVM text. Give a table.")
            table = Table(
                own, ReadOptions(params, threads=threads), names, is_flat=False, header_words=names
            )
            columns = {each: each for each in table.names if takes_all or each in names}
            planner.tables[name] = lazy_frame(table, table.batches(columns), columns, asked, spool)
            planner.notes += table.notes.values()
        frame = planner.query(tokens)
        for name in frame.collect_schema().keys() - names:
            if (column := name.rpartition(":")[0]) in frame.collect_schema():
                raise UserError(
                    f"data.sql: * takes {quoted(column)} from two tables, and the second would be "
                    "a feature. Select the columns by name, or join with USING."
                )
        with writing_in(scratch.parent):
            frame.sink_parquet(result.path, compression="lz4", row_group_size=_GROUP_ROWS)
    if not pl.scan_parquet(result.path, glob=False).select(pl.len()).collect().item():
        raise UserError(" ".join(["data.sql gives no rows. Check its conditions.", *planner.notes]))
    return [result], planner.notes


class _Planner:
    def __init__(self) -> None:
        self.tables: dict[str, pl.LazyFrame] = {}
        self.notes: list[str] = []
        self._new_names = map("__row{}".format, count())

    def query(self, tokens: Tokens) -> pl.LazyFrame:
        if word(tokens, 0) == "WITH":
            start = find(tokens, {"SELECT"})
            for at in (at for at in range(start) if word(tokens, at) == "AS"):
                name = at - 1 - (word(tokens, at - 1) == "(")
                frame = _renamed(self.query(tokens[at + 1]), tokens[name + 1 : at])
                self.tables[names_in([tokens[name]])[0]] = frame
            tokens = tokens[start:]
        cuts = [at for at in range(len(tokens)) if _joins_queries(tokens, at)]
        if cuts:
            return self._set_operation(tokens, cuts)
        if len(tokens) == 1 and isinstance(tokens[0], list):
            return self.query(tokens[0])
        if word(tokens, 0) not in ("SELECT", "VALUES"):
            raise SyntaxError("it must be one SELECT")
        return self._select(tokens)

    def _planned(self, sql: str) -> pl.LazyFrame:
        """No file may be read but the tables, which are in the cache's keys."""
        return pl.SQLContext(self.tables, allow_file_reads=False).execute(sql, eager=False)

    def _set_operation(self, tokens: Tokens, cuts: list[int]) -> pl.LazyFrame:
        """UNION ALL keeps its order. Any other's rows are sorted, since they have none."""
        end, parts, frames = find(tokens, {"ORDER BY", *LAST_CLAUSES}, cuts[-1]), [], []
        for before, stop in pairwise([0, *cuts, end]):
            start, name = before and find(tokens, {"SELECT", "("}, before), next(self._new_names)
            frames.append(self.tables.setdefault(name, self.query(tokens[start:stop])))
            parts += [text_of(tokens[before:start]).upper(), f"SELECT * FROM {name}"]
        self.tables[name] = self._planned(text_of(parts)).sort(pl.all())
        if set(parts[2::2]) == {"UNION ALL"}:
            names = self.tables[name].collect_schema().names()
            alike = (
                each.select(pl.nth(n).alias(new) for n, new in enumerate(names)) for each in frames
            )
            self.tables[name] = pl.concat(alike, how="vertical_relaxed")
        return self._select(["SELECT", "*", "FROM", name, *tokens[end:]])

    def _select(self, tokens: Tokens) -> pl.LazyFrame:
        start = find(tokens, {"FROM"})
        source, keys = tokens[start : (end := find(tokens, CLAUSES, start))], list[str]()
        shared = [
            names_in(source[at + 1]) for at in range(len(source)) if word(source, at) == "USING"
        ]
        source = self._numbered(source, keys)
        tokens = [*tokens[:start], *source, *tokens[end:]]
        order = (
            [f"MIN({key})" for key in keys] if find(tokens, {"GROUP BY"}) < len(tokens) else keys
        )
        Amender(
            lambda value: self._planned(f"SELECT {value} {text_of(source)}"), keys, order
        ).amend(tokens)
        is_distinct = word(tokens, 1) == "DISTINCT"
        if is_distinct and (
            word(tokens, 2) == "ON" or find(tokens, LAST_CLAUSES, start) < len(tokens)
        ):
            raise SyntaxError(
                "DISTINCT with ON or LIMIT may keep other rows each time. Use a subquery, or "
                "QUALIFY ROW_NUMBER() OVER (PARTITION BY … ORDER BY …) = 1"
            )
        add_order(tokens, order, LAST_CLAUSES)
        frame = self._planned(text_of([tokens[0], *tokens[1 + is_distinct :]]))
        twice = {name for names in shared for name in names}
        repeats = [name for name in frame.collect_schema() if name.rpartition(":")[0] in twice]
        frame = frame.drop(repeats).select(pl.exclude(_ROW_NUMBERS))
        return frame.unique(maintain_order=True, keep="first") if is_distinct else frame

    def _numbered(self, source: Tokens, keys: list[str]) -> Tokens:
        """The FROM clause over tables with row numbers, whose names are added to `keys`."""
        done: Tokens = []
        ends = [
            at
            for at in range(1, len(source))
            if source[at] == ","
            or (word(source, at) in JOIN_WORDS and word(source, at - 1) not in JOIN_WORDS)
        ]
        for start, stop in pairwise([0, *ends, len(source)] if source else ()):
            part, key = source[start:stop], next(self._new_names)
            at = find(part, {"FROM", "JOIN", ","}) + 1
            if at >= len(part):
                raise SyntaxError(f"{text_of(part)} names no table")
            kinds, shown = {word(part, place) for place in range(at)}, text_of(part[at : at + 1])
            if word(part, at) == "UNNEST":
                if word(part, at + 2) != "WITH" and isinstance(part[-1], list):
                    part[at + 2 : at + 2], part[-1] = ["WITH ORDINALITY"], [*part[-1], ",", key]
                    keys.append(key)
                elif isinstance(part[-1], list):
                    keys.append(part[-1][-1])
                done += part
                continue
            if isinstance(part[at], list):
                frame, part[at], shown = self.query(part[at]), key, "a subquery"
            elif (name := "".join(names_in(part[at : at + 1]))) in self.tables:
                has_alias = word(part, at + 1) not in _NOT_ALIASES
                frame, part[at] = self.tables[name], key if has_alias else f"{key} AS {shown}"
            else:
                known = [name for name in self.tables if not re.match(_ROW_NUMBERS, name)]
                raise SyntaxError(f"{shown} is not among data.tables, which has {listed(known)}")
            alias = at + 1 + (word(part, at + 1) == "AS")
            if word(part, alias) not in _NOT_ALIASES and word(part, alias + 1) == "(":
                frame = _renamed(frame, part.pop(alias + 1))
            self.tables[key] = frame.with_row_index(key).select(pl.exclude(key), key)
            if "JOIN" in kinds and not kinds & {"CROSS", "SEMI", "ANTI"} and keys:
                self._count_rows(done, [*done, *part], keys, shown)
            done += part
            keys += [] if kinds & {"SEMI", "ANTI"} else [key]
        return done

    def _count_rows(self, before: Tokens, after: Tokens, keys: list[str], table: str) -> None:
        left, joined = (
            self._planned(f"SELECT {', '.join(keys)} {text_of(source)}").filter(
                pl.any_horizontal(pl.all().is_not_null())
            )
            for source in (before, after)
        )
        sizes = pl.collect_all(each.select(pl.len()) for each in (left, joined, joined.unique()))
        rows, now, kept = (size.item() for size in sizes)
        if kept < rows:
            self.notes.append(
                f"data.sql: the join with {table} drops {rows - kept:,} of {rows:,} rows, which "
                "match nothing there. LEFT JOIN would keep them."
            )
        if now > kept:
            self.notes.append(
                f"data.sql: the join with {table} multiplies rows, {kept:,} into {now:,}, since "
                "some match more than once. If they should not, group that table by its key."
            )


def _renamed(frame: pl.LazyFrame, names: Tokens) -> pl.LazyFrame:
    return frame.rename(dict(zip(frame.collect_schema(), names_in(names), strict=False)))


def _joins_queries(tokens: Tokens, at: int) -> bool:
    """Not so the EXCEPT that follows a star."""
    return word(tokens, at) in _SET_OPERATIONS and not word(tokens, at - 1).endswith("*")
