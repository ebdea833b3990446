"""Thread idioms and machine instructions that numba lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stages.core.backend.jit import helper


@helper
def share(worker: int, workers: int, count: int) -> tuple[int, int]:
    """This worker's contiguous part of `range(count)`."""
    return count * worker // workers, count * (worker + 1) // workers


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _atomic(signed: str, unsigned: str) -> Any:
    @intrinsic
    def operation(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _element(context, builder, signature, arguments)
            name = signed if array.dtype.signed else unsigned
            return builder.atomic_rmw(name, address, arguments[2], "monotonic")

        return array.dtype(array, types.intp, array.dtype), generate

    return operation


def _reinterpret(source: Any, target: Any) -> Any:
    @intrinsic
    def operation(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return operation


# (array, flat index, value) on a contiguous integer array; each returns the old value.
atomic_add = _atomic("add", "add")
atomic_max = _atomic("max", "umax")

float_bits = _reinterpret(types.float32, types.int32)
bits_float = _reinterpret(types.int32, types.float32)
double_bits = _reinterpret(types.float64, types.int64)
bits_double = _reinterpret(types.int64, types.float64)


@intrinsic
def _trailing_zeros(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, _, words: builder.cttz(*words, cgutils.true_bit)


@intrinsic
def _count_ones(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, _, words: builder.ctpop(*words)


trailing_zeros: Any = _trailing_zeros  # (integer other than 0)
count_ones: Any = _count_ones  # (integer)


def _prefetch(locality: int) -> Any:
    @intrinsic
    def operation(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            word = ir.IntType(32)
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            address = _element(context, builder, signature, arguments)
            address = builder.bitcast(address, cgutils.voidptr_t)
            builder.call(function, [address, word(0), word(locality), word(1)])

        return types.void(array, types.intp), generate

    return operation


# (array, flat index): starts loading the element into the nearest cache, or only into the second.
prefetch, prefetch_far = _prefetch(3), _prefetch(2)
