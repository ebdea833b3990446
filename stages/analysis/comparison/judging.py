"""The one judge: from two measured sides to a verdict, the places to look and the gate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stages.analysis.comparison import doubts
from stages.analysis.comparison.audit import TRAINED
from stages.analysis.comparison.changes import chosen_changes
from stages.analysis.comparison.clicks import Clicks
from stages.analysis.comparison.differences import (
    Measure,
    Tester,
    counted_queries,
    of_means,
    query_measures,
    weights_of,
)
from stages.analysis.comparison.gate import gate
from stages.analysis.comparison.goals import (
    click_gains,
    corrected_name,
    guardrail_differences,
    with_block_test,
)
from stages.analysis.comparison.measures import is_built_in
from stages.analysis.comparison.params import CompareParams
from stages.analysis.comparison.queries import QueryPicker
from stages.analysis.comparison.result import Comparison, PositionBias
from stages.analysis.comparison.scoring import Measured
from stages.analysis.comparison.segments import segment_differences
from stages.analysis.comparison.units import (
    DOCUMENTS,
    SCORES,
    document_hashes,
    numbered,
    score_hashes,
)
from stages.analysis.comparison.verdict import basis_of, verdict_of
from stages.core.backend import Backend
from stages.core.errors import UserError
from stages.core.hashing import mixed
from stages.core.rng import Streams
from stages.evaluation import parse_metric
from stages.evaluation.direction import higher_is_better


def judge(
    model: Measured,
    baseline: Measured,
    split: str,
    params: CompareParams,
    streams: Streams,
    backend: Backend,
    notes: Sequence[str] = (),
    segments: Sequence[str] = (),
) -> Comparison:
    """`split` names the data, and `segments` the columns to go by, if not all that are known."""
    return _Judge(model, baseline, params, streams, backend).comparison(split, notes, segments)


def tester_of(
    model: Measured, baseline: Measured, params: CompareParams, streams: Streams, backend: Backend
) -> Tester:
    """Its units are those of the data's columns, and searches that look like repeats."""
    ours, theirs = model.scored, baseline.scored
    documents, scores = model.audit.documents, [model.audit.scores, baseline.audit.scores]
    if ours is not None and theirs is not None:
        first, second = (backend.to_host(side.scores.margins[0]) for side in (ours, theirs))
        documents = document_hashes(ours.targets)
        if ours.targets.judged is None:
            scores = [score_hashes(ours.targets, first, second)]
        else:
            scores = [score_hashes(ours.targets, first), score_hashes(theirs.targets, second)]
    hashes = (baseline.evaluation.units or {}) | (model.evaluation.units or {})
    if documents is not None:
        hashes[DOCUMENTS] = documents
    if known := [each for each in scores if each is not None]:
        hashes[SCORES] = mixed(known[0]) + known[-1]
    return Tester(numbered(hashes), params.confidence, params.draws, streams)


class _Judge:
    def __init__(
        self,
        model: Measured,
        baseline: Measured,
        params: CompareParams,
        streams: Streams,
        backend: Backend,
    ) -> None:
        self.model, self.baseline, self.params, self.backend = model, baseline, params, backend
        self.tester = tester_of(model, baseline, params, streams, backend)
        ours, theirs = model.evaluation, baseline.evaluation
        self.names = [name for name in ours.means if name in theirs.means]
        self.measures: dict[str, Measure] = {**query_measures(ours, theirs)}
        self.lead = next(iter(self.measures), None)
        """The first ranking metric."""
        self.metric = self.lead or self.names[0]
        """The verdict's."""
        # Asking a recorded metric of the user's own would import a module that was never named.
        is_known = model.scored is not None or is_built_in(self.metric)
        self.sign = (1 if higher_is_better(self.metric) else -1) if is_known else None
        self.cutoff = parse_metric(self.metric).cutoff if is_known else None
        self.clicks: Clicks | None = None
        self.bias: PositionBias | None = None
        if self.lead is None:
            return
        self.queries = counted_queries(ours)
        self.above_random: Measure | None = doubts.against_random(ours)
        if self.sign:
            doubts.refuse_reversed(baseline, self.sign, self.tester)
        if model.scored and baseline.scored and Clicks.are_in(model.scored.targets, params):
            self.clicks = Clicks(model.scored, baseline.scored, params, backend)
            gains = click_gains(model.scored, backend)
            corrected = self.clicks.measure(gains, self.cutoff)
            if corrected.difference(self.queries, None):
                self.metric, self.sign = corrected_name(self.cutoff), 1
                self.measures = {self.metric: corrected, **self.measures}
                self.above_random = self.clicks.measure(gains, self.cutoff, at_random=True)
                self.bias = corrected.bias(self.queries)
        elif model.scored is None and _has_uncorrected_clicks(model, params):
            self.bias = PositionBias("bounds", None, "recorded metrics keep no rows; set data.test")

    def comparison(self, split: str, notes: Sequence[str], segments: Sequence[str]) -> Comparison:
        model, baseline, params = self.model, self.baseline, self.params
        found = Comparison(
            model.side.name,
            baseline.side.name,
            split,
            queries=None,
            confidence=params.confidence,
            config=chosen_changes(model.side.settings, baseline.side.settings),
            metrics={n: of_means(model.evaluation, baseline.evaluation, n) for n in self.names},
            query_metric=self.lead,
            top_gains=(),
            top_losses=(),
            notes=(),
            trained_on=model.audit.seen.get(TRAINED),
            position_bias=self.bias,
        )
        found = self._of_rows(found) if self.lead is None else self._of_queries(found, segments)
        shutting = [*self._doubts()]
        warnings = [
            *shutting,
            *doubts.seen_data("baseline", baseline),
            *doubts.leaks("baseline", baseline, params.features),
        ]
        remarks = [f"Warning: {warning}" for warning in warnings]
        remarks += [*doubts.remarks_on("model", model), *doubts.remarks_on("baseline", baseline)]
        if any(metric.interval is None for metric in found.metrics.values()):
            remarks.append(
                "An interval and a p-value need a ranking metric and two independent queries."
            )
        verdict = verdict_of(found, self.metric, self.sign)
        found = replace(found, notes=tuple(dict.fromkeys([*remarks, *notes])), verdict=verdict)
        found = replace(found, basis=basis_of(found, self.metric))
        if not params.is_gated:
            return found
        return replace(
            found, gate=gate(found, self.metric, self.sign, params, [*shutting, *self._unproven()])
        )

    def _of_rows(self, found: Comparison) -> Comparison:
        ours, theirs, name = self.model.scored, self.baseline.scored, self.metric
        if self.params.guardrails:
            raise UserError("compare.guardrails needs a ranking metric, as in metrics=[ndcg@10].")
        if not self.params.is_gated:
            return found
        if ours is None or theirs is None:
            raise UserError(f"A gate on {name} needs the rows, to test for chance. Set data.test.")
        own = with_block_test(found.metrics[name], name, (ours, theirs), self.tester, self.backend)
        return replace(found, metrics=found.metrics | {name: own})

    def _of_queries(self, found: Comparison, asked: Sequence[str]) -> Comparison:
        model, baseline, params, tester = self.model, self.baseline, self.params, self.tester
        ours, lead = model.evaluation, str(self.lead)
        tested = {
            n: own for n, m in self.measures.items() if (own := m.difference(self.queries, tester))
        }
        columns = (baseline.evaluation.segments or {}) | (ours.segments or {})
        if not set(asked) <= columns.keys():
            raise UserError(
                f"Neither run was measured with evaluation.segments=[{','.join(asked)}]. "
                "To score both models afresh, set data.test."
            )
        columns = {name: columns[name] for name in asked or columns}
        picker = QueryPicker(model, baseline, lead, params.top, params.depth, self.backend)
        sign = self.sign and (1 if higher_is_better(lead) else -1)
        gains, losses, worst = picker.lists(sign)
        at_random = (m := doubts.against_random(ours)) and m.difference(self.queries, None)
        rails = None
        if params.guardrails:
            rails = guardrail_differences(
                model, baseline, lead, self.clicks, params, tester, self.backend
            )
        return replace(
            found,
            queries=len(self.queries),
            queries_without_relevant=len(weights_of(ours)) - len(self.queries),
            metrics=tested | found.metrics | tested,
            at_random=at_random.baseline if at_random else None,
            top_gains=gains,
            top_losses=losses,
            worst=worst if sign else None,
            segments=segment_differences(
                columns, ours, self.measures, self.metric, self.sign, tester, params.min_queries
            ),
            guardrails=rails,
        )

    def _doubts(self) -> Iterator[str]:
        model = self.model
        yield from doubts.seen_data("model", model)
        yield from doubts.leaks("model", model, self.params.features)
        yield from doubts.ordered_ties(model, self.baseline)
        for name in self.params.rails.keys() & (
            model.side.model.schema.names if model.side.model else ()
        ):
            yield f"the model has the guardrail {name!r} among its features. Train it without."
        for key, side in ("model", model), ("baseline", self.baseline):
            yield from doubts.unknown_ranking(key, side, self.cutoff)
        if self.clicks and self.clicks.is_cut:
            yield (
                "most lists end just below their last click, which no weighing can undo. "
                "Keep every row that was shown."
            )

    def _unproven(self) -> Iterator[str]:
        """What a gate needs to know besides the difference."""
        if self.lead is None:
            return
        if self.lead.startswith("judged"):
            yield f"{self.lead} says nothing of quality. Put another metric first."
        if self.bias is not None and self.clicks is None:
            yield "the clicks are not corrected for position. Set data.test."
        if self.above_random is None or self.baseline.evaluation.at_random is None:
            yield "a run is of an earlier release, which recorded too little. Set data.test."
            return
        found = self.above_random.difference(self.queries, self.tester)
        if not (
            found and found.interval and min((self.sign or 1) * end for end in found.interval) > 0
        ):
            yield "the model is not clearly better than a random order."


def _has_uncorrected_clicks(side: Measured, params: CompareParams) -> bool:
    position, *others = (
        side.side.settings.get(f"data.{k}") for k in ("position", "propensity", "qrels")
    )
    return position is not None and others == [None, None] and params.position_bias != "none"
