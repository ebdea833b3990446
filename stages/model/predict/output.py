"""The stages that write a file's scores: as a table, or as a TREC run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from stages.core.errors import UserError
from stages.core.stage import effect
from stages.core.types import Model
from stages.ingest import DataParams
from stages.model import link_of, output_names
from stages.model.predict.scored import ScoredRows
from stages.model.predict.tables import TABLE_FORMATS, format_by_suffix, replacing, write_table

if TYPE_CHECKING:
    import polars as pl

_FORMATS = {**TABLE_FORMATS, ".trec": "trec", ".run": "trec"}


@dataclass(frozen=True)
class PredictParams:
    """docs/models.md describes each setting."""

    output: str
    format: Literal["auto", "csv", "tsv", "parquet", "trec"] = "auto"
    output_margin: bool = False
    tag: str = "rankline"
    top: int | None = None

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 1:
            raise UserError(f"predict.top must be at least 1, not {self.top}.")
        if self.tag.split() != [self.tag]:
            raise UserError(f"predict.tag must be one word, not {self.tag!r}.")
        if self.form != "trec" and self.tag != PredictParams.tag:
            raise UserError("predict.tag has no effect on a table. Name an output ending in .trec.")

    @property
    def form(self) -> str:
        return format_by_suffix(self.output, _FORMATS) if self.format == "auto" else self.format


@dataclass(frozen=True)
class Written:
    """The file that a stage wrote, for the run's summary."""

    file: str
    rows: int
    warnings: str | None


@effect
def score_output(params: PredictParams) -> PredictParams:
    """Hands these settings to `write_scores`, whose own are the data's."""
    return params


@effect
def write_scores(
    scored: ScoredRows, model: Model, output: PredictParams, params: DataParams
) -> Written:
    """Writes the scores to `output`, which is replaced only once it is whole."""
    table, warnings = score_table(scored, model, output.output_margin), []
    if output.form == "trec":
        _check_trec_ids(table)
    if output.top or output.form == "trec":
        table = _best_first(table, scored.query_of_row, output.top)
    with replacing(output.output, params) as draft:
        if output.form == "trec":
            _write_trec(table, output.tag, draft)
        else:
            warnings = write_table([table], draft, output.form)
    return Written(output.output, len(table), "\n".join(warnings) or None)


def score_table(scored: ScoredRows, model: Model, output_margin: bool = False) -> "pl.DataFrame":
    """A row for each scored row: its ids, `score`, and `class` or `rank` where they apply."""
    import polars as pl

    margins, names, link = scored.margins, output_names(model), link_of(model.task)
    values = margins if output_margin or scored.probabilities is None else scored.probabilities
    columns: dict[str, Any] = {}
    if scored.queries is not None and scored.query_of_row is not None:
        columns["query_id"] = pl.Series(scored.queries.ids).gather(scored.query_of_row)
    if scored.doc_ids is not None:
        columns["doc_id"] = scored.doc_ids
    if link == "softmax":
        best = margins.argmax(axis=0)
        columns["score"] = ranked_by = values[best, np.arange(len(best))]
        columns["class"] = pl.Series(model.schema.classes or range(len(names))).gather(best)
    else:
        middle = _middle_output(model)
        # By margin, because probabilities near 1 round to the same number.
        columns["score"], ranked_by = values[middle], margins[middle]
        if link == "logistic" and model.schema.classes:
            columns["class"] = pl.Series(model.schema.classes).gather((margins[0] > 0).astype(int))
    if scored.queries is not None and scored.query_of_row is not None:
        columns["rank"] = _ranks(ranked_by, scored.query_of_row, scored.queries.starts)
    if len(names) > 1:
        columns |= {f"score_{name}": own for name, own in zip(names, values, strict=True)}
    return pl.DataFrame(columns)


def _middle_output(model: Model) -> int:
    """Of several quantiles, the one nearest the median."""
    alphas = model.task.options.get("quantile_alpha", 0.5)
    return int(abs(np.array(alphas) - 0.5).argmin())


def _ranks(scores: np.ndarray, query_of_row: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """From 1 in each query, with equal scores in input order."""
    ranks = np.empty(len(scores), np.int64)
    places = np.arange(1, len(scores) + 1) - starts[:-1].repeat(np.diff(starts))
    ranks[np.lexsort((-scores, query_of_row))] = places
    return ranks


def _best_first(
    table: "pl.DataFrame", query_of_row: np.ndarray | None, top: int | None
) -> "pl.DataFrame":
    """Each query's `top` rows by rank. Without document ids, `row` has their places, from 0."""
    if query_of_row is None:
        raise UserError(
            "predict.top needs queries. Name their column with data.query, or set "
            "data.single_query=true to rank all rows together."
        )
    ranks = table["rank"].to_numpy()
    rows = np.flatnonzero(ranks <= (top or len(ranks)))
    rows = rows[np.lexsort((ranks[rows], query_of_row[rows]))]
    return (table if "doc_id" in table.columns else table.with_row_index("row"))[rows]


def _check_trec_ids(table: "pl.DataFrame") -> None:
    import polars as pl

    for name, key in ("query_id", "data.query"), ("doc_id", "data.doc"):
        if name not in table.columns:
            raise UserError(
                f"A TREC run needs each row's {name}. Name its column with {key}, "
                "or write a .csv or .parquet output."
            )
        if (wrong := ~table[name].cast(pl.String).str.contains(r"^\S+$")).any():
            row = wrong.arg_true()[0]
            raise UserError(
                f"Row {row + 1:,} has the {name} {table[name][row]!r}, and an id in a TREC run "
                "must be one word. Change it, or write a .csv or .parquet output."
            )
    if (repeated := table.select("query_id", "doc_id").is_duplicated()).any():
        query, doc = table.select("query_id", "doc_id").row(repeated.arg_true()[0])
        raise UserError(
            f"Query {query} has the document {doc} more than once, which a TREC run cannot hold. "
            "Remove the copies, or write a .csv or .parquet output."
        )


def _write_trec(table: "pl.DataFrame", tag: str, path: Path) -> None:
    import polars as pl

    lines = table.select(
        "query_id", pl.lit("Q0").alias("iteration"), "doc_id", "rank", "score", tag=pl.lit(tag)
    )
    lines.write_csv(path, include_header=False, separator=" ", quote_style="never")
