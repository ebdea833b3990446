"""`data.qrels`: labels from judgments, which also cover documents that are not among the rows."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from stages.core.errors import UserError
from stages.core.types import Judgments, Targets
from stages.ingest.columns.targets import RowFacts
from stages.ingest.messages import listed, quoted
from stages.ingest.params import DataParams
from stages.ingest.sources.files import DataFile, find_files
from stages.ingest.table.listings import id_text, read_listing

_LABEL_NAMES = ("label", "relevance", "rel", "grade", "judgment", "rating", "target", "score")


@dataclass(frozen=True)
class Qrels:
    name: str
    table: pl.DataFrame
    """`query` and `doc` as text, and `label`, 0 or more. No pair stands twice."""

    def labels_of(self, queries: pl.Series, docs: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's label, which is 0 where it has none, and whether it has one."""
        pairs = pl.DataFrame({"query": queries, "doc": docs})
        labels = pairs.join(self.table, pairs.columns, "left", maintain_order="left")["label"]
        return labels.fill_null(0).to_numpy(writable=True), labels.is_not_null().to_numpy()

    def labelling(self, facts: RowFacts, pairs: pl.DataFrame, source: str) -> RowFacts:
        queries, docs = pairs["query"], pairs["doc"]
        labels, judged = self.labels_of(queries, docs)
        if not judged.any():
            raise UserError(
                f"{self.name} judges no row of {source}: it starts with "
                f"{_pair(*self.table.row(0)[:2])}, and the data with {_pair(queries[0], docs[0])}. "
                "Write the ids alike."
            )
        if len(twice := pairs.filter(pl.Series(judged) & pairs.is_duplicated())):
            raise UserError(
                f"{source} has {_pair(*twice.row(0))} twice, so its judgment would count twice. "
                "Keep one row."
            )
        return replace(facts, labels=labels, judged=judged)

    def rows_of_judged_queries(
        self, facts: RowFacts, among: np.ndarray | None, source: str, warnings: dict[object, str]
    ) -> np.ndarray | None:
        """As trec_eval does, leaves out a query that has no judgment at all."""
        rows = np.arange(len(facts.query_ids)) if among is None else among
        queries = id_text(facts.query_ids[rows])
        is_judged = queries.is_in(self.table["query"].implode())
        if is_judged.all():
            return among
        if not is_judged.any():
            raise UserError(f"{self.name} judges no query of {source}. Check data.qrels.")
        others = queries.filter(~is_judged).unique(maintain_order=True).to_list()
        warnings["unjudged"] = (
            f"{self.name} has no judgment for {len(others):,} queries of {source} "
            f"({listed(others, 4)}). They are left out."
        )
        return rows[is_judged.to_numpy()]

    def with_judgments(self, targets: Targets) -> Targets:
        assert targets.queries is not None
        if targets.queries.ids is None:
            raise UserError(f"data.qrels needs the query ids of {targets.source}. Set data.query.")
        numbered = id_text(targets.queries.ids).to_frame("query").with_row_index("place")
        relevant = numbered.join(self.table.filter(pl.col("label") > 0), "query")
        relevant = relevant.sort("place", "label", descending=[False, True])
        starts = relevant["place"].to_numpy().searchsorted(np.arange(len(numbered) + 1))
        known = Judgments(starts, relevant["label"].to_numpy().astype(np.float32))
        return replace(targets, queries=replace(targets.queries, judgments=known))


def ids_of(facts: RowFacts, source: str) -> pl.DataFrame:
    ids = {"query": facts.query_ids, "doc": facts.doc_ids}
    for key in (key for key in ids if ids[key] is None):
        raise UserError(
            f"data.qrels finds rows by their ids, and {source} has no {key} ids. "
            f"Name their column with data.{key}."
        )
    return pl.DataFrame({key: id_text(own) for key, own in ids.items()})


def read_qrels(params: DataParams, rows: pl.DataFrame) -> Qrels:
    """`rows` has the data's ids, as `ids_of` gives them."""
    assert params.qrels is not None
    roles = {role: name for role in ("query", "doc") if isinstance(name := vars(params)[role], str)}
    files = find_files(params.qrels, "data.qrels", params.made_at)
    table = pl.concat(_judgments(file, roles, rows) for file in files).unique(maintain_order=True)
    if len(twice := table.filter(table.select("query", "doc").is_duplicated())):
        raise UserError(
            f"data.qrels: {params.qrels} gives {_pair(*twice.row(0)[:2])} different labels. "
            "Keep one."
        )
    return Qrels(params.qrels, table)


def _judgments(file: DataFile, roles: dict[str, str], rows: pl.DataFrame) -> pl.DataFrame:
    listing = read_listing(file)
    found = [*listing.id_columns(roles).values(), listing.named(_LABEL_NAMES)]
    others = [name for name in listing.columns if name not in found]
    if not listing.has_header and len(others) == 4:
        del others[1]  # TREC's iteration
    if len(others) == found.count(None):
        found = [name or others.pop(0) for name in found]
    query, doc, label = found
    if query is None or doc is None or label is None:
        raise UserError(
            f"data.qrels: {file} has the columns {listed(listing.columns)}. Give it query_id, "
            "doc_id and label, or TREC's lines: query 0 document label."
        )
    # TREC marks junk with a negative label, which trec_eval counts as not relevant.
    labels = listing.numbers(label, "label").clip(0)
    ids = {"query": listing.ids(query, rows["query"]), "doc": listing.ids(doc, rows["doc"])}
    return pl.DataFrame({**ids, "label": labels})


def _pair(query: str, doc: str) -> str:
    return f"query {quoted(query)}, document {quoted(doc)}"
