"""Vectors of eight int64 or float64 for twins, where numba's own vectorising falls short.

They take `+`, `-`, `*` and `|`, with a vector or a number on the right. A comparison gives an
integer with a bit for each lane.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8


class Vector(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    value, vector = context.cast(builder, value, given, kind.dtype), context.get_value_type(kind)
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))


def _define(operation: Any, on_integers: str, on_floats: str) -> None:
    compares = not on_integers[0].isalpha()

    @type_callable(operation)
    def typing(_: Any) -> Any:
        return lambda a, b: (types.int64 if compares else a) if isinstance(a, Vector) else None

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Number)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, given = signature.args
        operands = arguments[0], _spread(context, builder, arguments[1], given, kind)
        is_float = isinstance(kind.dtype, types.Float)
        if not compares:
            return getattr(builder, on_floats if is_float else on_integers)(*operands)
        bits = (builder.fcmp_ordered if is_float else builder.icmp_signed)(on_integers, *operands)
        return builder.zext(builder.bitcast(bits, ir.IntType(LANES)), ir.IntType(64))


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.or_, "or_", "")
_define(operator.ge, ">=", ">=")
_define(operator.ne, "!=", "!=")


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    pointer = context.get_value_type(Vector(array.dtype)).as_pointer()
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointer)


@intrinsic
def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments), align=8)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, arguments), align=8)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@intrinsic
def _filled(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], value, Vector(value))

    return Vector(value)(value), generate


@intrinsic
def _floats(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(signature.return_type))

    return Vector(types.float64)(vector), generate


@intrinsic
def _larger(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return first(first, first), generate


@intrinsic
def _element(_: Any, vector: Any, lane: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return vector.dtype(vector, types.intp), generate


load: Any = _load  # (contiguous array, flat index)
store: Any = _store  # (contiguous array, flat index, vector)
filled: Any = _filled  # (number)
floats: Any = _floats  # (vector of integers)
larger: Any = _larger  # (vector of floats, another)
element: Any = _element  # (vector, lane)
