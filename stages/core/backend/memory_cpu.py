"""Ways to reach memory that numba lacks. Each takes a contiguous array."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

_WORD = ir.IntType(64)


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
# (integer array, index): whether the lock was free, and is now held.
take_lock: Any = _lock_word(1, "acquire")
release_lock: Any = _lock_word(0, "release")
