"""Vectors of eight numbers, or of 64 bytes, for twins, where numba's own vectorising falls short.

They take `+`, `-`, `*`, `/`, `|`, `&` and `>>`, with a vector or a number on the right. A
comparison gives an integer with a bit for each lane.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES, BYTE_LANES = 8, 64


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, BYTE_LANES if dtype == types.uint8 else LANES
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    value, vector = context.cast(builder, value, given, kind.dtype), context.get_value_type(kind)
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.lanes)(None))


def _compare(builder: Any, kind: Vector, comparison: str, operands: Any) -> Any:
    if isinstance(kind.dtype, types.Float):
        return builder.fcmp_ordered(comparison, *operands)
    compare = builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned
    return compare(comparison, *operands)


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
        bits = _compare(builder, kind, on_integers, operands)
        return builder.zext(builder.bitcast(bits, ir.IntType(kind.lanes)), ir.IntType(64))


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.or_, "or_", "")
_define(operator.and_, "and_", "")
_define(operator.rshift, "ashr", "")
_define(operator.gt, ">", ">")
_define(operator.ge, ">=", ">=")
_define(operator.eq, "==", "==")
_define(operator.ne, "!=", "!=")


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    pointer = context.get_value_type(Vector(array.dtype)).as_pointer()
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointer)


@intrinsic
def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments), align=1)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, arguments), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@intrinsic
def _filled(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], value, Vector(value))

    return Vector(value)(value), generate


@intrinsic
def _floats(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, doubles = arguments[0], context.get_value_type(signature.return_type)
        triple, _, features = context.codegen().magic_tuple()
        if "+avx512dq" in features or not triple.startswith("x86"):
            return builder.sitofp(whole, doubles)

        # AVX2 would convert one lane at a time. Each half of a word becomes the low bits of a
        # double's fraction instead, and only the last sum rounds.
        def each(word: int) -> Any:
            return whole.type([word] * LANES)

        low = builder.or_(builder.and_(whole, each(0xFFFFFFFF)), each(0x43300000 << 32))
        high = builder.xor(builder.lshr(whole, each(32)), each(0x45300000_80000000))
        offsets = doubles([2.0**84 + 2.0**63 + 2.0**52] * LANES)
        high = builder.fsub(builder.bitcast(high, doubles), offsets)
        return builder.fadd(high, builder.bitcast(low, doubles))

    return Vector(types.float64)(vector), generate


@intrinsic
def _larger(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return first(first, first), generate


@intrinsic
def _magnitude(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        name = f"llvm.fabs.v{LANES}f{vector.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return vector(vector), generate


@intrinsic
def _where(_: Any, lanes: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.trunc(arguments[0], ir.IntType(first.lanes))
        mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), first.lanes))
        return builder.select(mask, *arguments[1:])

    return first(types.int64, first, first), generate


@intrinsic
def _unzipped(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = ir.VectorType(ir.IntType(32), LANES)
        halves = [places(list(range(odd, 2 * LANES, 2))) for odd in range(2)]
        vectors = [builder.shuffle_vector(*arguments, half) for half in halves]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(first, 2)(first, first), generate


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
magnitude: Any = _magnitude  # (vector of floats)
where: Any = _where  # (a bit for each lane, vector where it is set, vector elsewhere)
unzipped: Any = _unzipped  # (vector, the next): their even lanes, and their odd ones
element: Any = _element  # (vector, lane)
