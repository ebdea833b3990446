"""Steps that take a group of rows through a tree at once, in the machine's vector instructions.

They are written as vectors because the compiler's own leave most of a query's rows to a scalar
loop. Arrays are contiguous and indexed flat, and all `LANES` elements must exist.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 16
_WORD = ir.IntType(32)
_WORDS = ir.VectorType(_WORD, LANES)


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> Callable[[int], Any]:
    def address(place: int) -> Any:
        """Of the lanes that an array argument, and the index after it, name."""
        array = context.make_array(signature.args[place])(context, builder, arguments[place])
        return builder.bitcast(builder.gep(array.data, [arguments[place + 1]]), _WORDS.as_pointer())

    return address


def _in_every_lane(builder: Any, word: Any) -> Any:
    first = builder.insert_element(_WORDS(ir.Undefined), word, _WORD(0))
    return builder.shuffle_vector(first, _WORDS(ir.Undefined), _WORDS(None))


@intrinsic
def _sweep(
    _: Any,
    reached: Any,
    lane: Any,
    keys: Any,
    at: Any,
    node: Any,
    left: Any,
    shift: Any,
    bound: Any,
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _addresses(context, builder, signature, arguments)
        node, left, shift, bound = (_in_every_lane(builder, word) for word in arguments[4:])
        before, key = builder.load(address(0), align=4), builder.load(address(2), align=4)
        is_right = builder.icmp_signed(">=", builder.add(key, shift), bound)
        child = builder.select(is_right, builder.add(left, _WORDS([1] * LANES)), left)
        after = builder.select(builder.icmp_signed("==", before, node), child, before)
        builder.store(after, address(0), align=4)

    return types.void(reached, types.intp, keys, types.intp, *[types.int32] * 4), generate


# (reached, lane, keys, at, node, left, shift, bound): the rows that have reached `node` move to
# `left`, or to the node after it if their key plus `shift` is at least `bound`.
sweep: Any = _sweep
