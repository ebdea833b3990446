"""The ONNX operators that set each row against the others of its query.

Values are held as (features, rows). Scattering and sorting keep every tensor that size.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from stages.core.types import RelativeFeature
from stages.model.export.params import LEAST_NORMAL
from stages.model.trees import LARGEST

OPSET = 18
"""The first in which a scatter can keep the least or the greatest value."""


class RelativeGraph:
    """Operators that read `features` and `qid`. `columns` names what the trees split on."""

    def __init__(self, relative: Sequence[RelativeFeature], missing_as_zero: bool) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        rows = self._add("Shape", "features", end=1)
        # Fails unless there is an id for each row, where broadcasting would repeat a single one.
        ids = self._add("Reshape", "qid", rows, allowzero=1)
        self.nodes.append(helper.make_node("Unique", [ids], ["ids", "", "query"]))
        by_feature, parts = self._add("Transpose", "features"), ["features"]
        for form, alike in groupby(relative, lambda each: each.form):
            values = self._add("Gather", by_feature, np.array([each.feature for each in alike]))
            if missing_as_zero:
                values = self._add("Where", self._add("IsNaN", values), np.float32(0), values)
            missing = self._add("IsNaN", values)
            queries = self._add("Expand", "query", self._add("Shape", values))
            compute = {"z": self._z, "minmax": self._minmax, "rank": self._rank}[form]
            made = self._add("Cast", compute(values, missing, queries), to=TensorProto.FLOAT)
            made = self._add("Where", missing, np.float32(np.nan), made)
            parts.append(self._add("Transpose", made))
        self.columns = self._add("Concat", *parts, axis=1)

    def _minmax(self, values: str, missing: str, queries: str) -> str:
        """In float64. As in training, an infinity is the largest float32, and a subnormal is 0."""
        add = self._add
        values = add("Clip", add("Cast", values, to=TensorProto.DOUBLE), -LARGEST, LARGEST)
        values = add("Where", add("Less", add("Abs", values), LEAST_NORMAL), 0.0, values)
        low = self._pooled("min", add("Where", missing, LARGEST, values), queries, LARGEST)
        high = self._pooled("max", add("Where", missing, -LARGEST, values), queries, -LARGEST)
        return self._ratio(add("Sub", values, low), add("Sub", high, low), 0.5)

    def _z(self, values: str, missing: str, queries: str) -> str:
        """From the min-max scaling, whose mean is exact where all values are equal."""
        add, shares = self._add, self._minmax(values, missing, queries)

        def total(terms: str | float) -> str:
            return self._pooled("add", add("Where", missing, 0.0, terms), queries, 0.0)

        count = total(1.0)
        gaps = add("Sub", shares, add("Div", total(shares), count))
        return self._ratio(gaps, add("Sqrt", add("Div", total(add("Mul", gaps, gaps)), count)), 0.0)

    def _rank(self, values: str, missing: str, queries: str) -> str:
        """A row's place in rising order less that in falling order. Its ties cancel."""
        add = self._add
        # Infinities are brought in, so that missing values alone come last.
        values = add("Clip", add("Cast", values, to=TensorProto.DOUBLE), -2 * LARGEST, 2 * LARGEST)
        count = add("CumSum", add("Expand", 1, add("Shape", values)), 1)

        def places(keys: str) -> str:
            by_value = self._order(add("Where", missing, np.inf, keys))
            order = self._taken(by_value, self._order(self._taken(queries, by_value)))
            return add("ScatterElements", count, order, count, axis=1)

        return add("Sub", places(values), places(add("Neg", values)))

    def _pooled(self, reduction: str, values: str, groups: str, start: float) -> str:
        """For each value, its group's `reduction`. Groups are numbered under the count of rows."""
        table = self._add("Expand", start, self._add("Shape", values))
        table = self._add("ScatterElements", table, groups, values, axis=1, reduction=reduction)
        return self._taken(table, groups)

    def _ratio(self, above: str, below: str, otherwise: float) -> str:
        varies = self._add("Greater", below, 0.0)
        return self._add("Where", varies, self._add("Div", above, below), otherwise)

    def _taken(self, values: str, places: str) -> str:
        return self._add("GatherElements", values, places, axis=1)

    def _order(self, keys: str) -> str:
        """The places that sort `keys`. ONNX requires equal ones to keep their order."""
        inputs, name = [keys, self._add("Shape", keys, start=1)], f"order_{len(self.nodes)}"
        self.nodes.append(helper.make_node("TopK", inputs, [f"{name}_keys", name], largest=0))
        return name

    def _add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Names the result. An input is another's name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
