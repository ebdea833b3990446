"""Ways to reach memory that numba lacks. Each takes a contiguous array."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from stages.core.backend.jit import helper

_WORD = ir.IntType(64)


@helper
def aligned_zeros(size: int) -> np.ndarray:
    """int64 (size,), starting on a cache line."""
    words = np.zeros(size + 8, np.int64)
    skipped = -np.int64(words.ctypes.data) // 8 % 8
    return words[skipped : skipped + size]


def _data(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


@intrinsic
def _as_words(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        words = context.make_array(signature.return_type)(context, builder)
        length = builder.sdiv(builder.mul(source.nitems, source.itemsize), _WORD(8))
        data = builder.bitcast(source.data, _WORD.as_pointer())
        populate_array(words, data, [length], [_WORD(8)], _WORD(8), meminfo=None)
        return words._getvalue()

    return types.int64[::1](array), generate


@intrinsic
def _add_pair(_: Any, array: Any, pair: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(_WORD, 2)
        pairs = builder.bitcast(_data(context, builder, signature, arguments), kind.as_pointer())
        address, added = builder.gep(pairs, [arguments[1]]), kind(ir.Undefined)
        for place, value in enumerate(arguments[2:]):
            added = builder.insert_element(added, value, ir.IntType(32)(place))
        builder.store(builder.add(builder.load(address, align=8), added), address, align=8)

    return types.void(array, types.intp, types.int64, types.int64), generate


@intrinsic
def _add_to_bins(
    _: Any, sums: Any, cells: Any, first: Any, words: Any, index: Any, width: Any, lanes: Any
) -> Any:
    if not (isinstance(width, types.IntegerLiteral) and isinstance(lanes, types.IntegerLiteral)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(ir.IntType(32 * width.literal_value), 2)
        bins, row, added = (
            context.make_array(signature.args[at])(context, builder, arguments[at]).data
            for at in (0, 1, 3)
        )
        bins, row = builder.bitcast(bins, kind.as_pointer()), builder.gep(row, [arguments[2]])
        added = builder.gep(builder.bitcast(added, kind.as_pointer()), [arguments[4]])
        added, totals = builder.load(added, align=8), []
        for lane in map(_WORD, range(lanes.literal_value)):
            bin = builder.zext(builder.load(builder.gep(row, [lane])), _WORD)
            address = builder.gep(builder.gep(bins, [builder.mul(bin, _WORD(8))]), [lane])
            totals.append((builder.add(builder.load(address, align=8), added), address))
        # No load then has to wait to learn whether it follows a store to the same place.
        for total, address in totals:
            builder.store(total, address, align=8)

    return types.void(sums, cells, types.intp, words, types.intp, width, lanes), generate


def _lock_word(value: int, ordering: str) -> Any:
    @intrinsic
    def operation(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = builder.gep(_data(context, builder, signature, arguments), [arguments[1]])
            word = context.get_value_type(array.dtype)
            was = builder.atomic_rmw("xchg", address, word(value), ordering)
            return builder.icmp_signed("!=", was, word(value))

        return types.boolean(array, types.intp), generate

    return operation


# (array): its bytes as flat int64, which does not keep it alive. Quicker to compile than `view`.
as_words: Any = _as_words
# (int64 array, pair, first, second): adds to elements `2 * pair` and the next in one instruction.
add_pair: Any = _add_pair
# (sums, cells, first, words, index, width, lanes): for each of `lanes` bytes from `cells[first]`,
# adds `words[index]` to `sums[byte][lane]`. An item is a pair in `width` int64, and a bin has 8.
add_to_bins: Any = _add_to_bins
# (integer array, index): whether the lock was free, and is now held.
take_lock: Any = _lock_word(1, "acquire")
release_lock: Any = _lock_word(0, "release")
