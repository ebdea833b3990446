"""The inner loops of conditions_cpu.py, in vectors that the compiler fits to the machine.

They name no instruction, so the same code serves AVX2, AVX-512, SSE2 and NEON. Each takes its
arrays as addresses, from `at`, and every element that it covers must exist.

A bitmap is two uint64, with a bit for each row of a block. Row `r` has bit `r // 16` of byte
`r % 16`, so that eight bitmaps turn into a byte for each row without any byte changing its lane.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

BLOCK_ROWS, BITMAP_BYTES = 128, 16
MOST_LEVELS = 8
SEARCH_LANES, FLAG_LANES, SUM_LANES = 16, 32, 8
_WORD, _INDEX = ir.IntType(32), ir.IntType(64)
_BITMAP = ir.VectorType(_INDEX, 2)


def _load(builder: Any, address: Any, index: Any, kind: Any = None) -> Any:
    """The element at `index`, a number or an unsigned value, or the `kind` that starts there."""
    index = _INDEX(index) if isinstance(index, int) else builder.zext(index, _INDEX)
    address = builder.gep(address, [index])
    return builder.load(builder.bitcast(address, kind.as_pointer()) if kind else address, align=1)


def _store(builder: Any, vectors: list[Any], address: Any) -> None:
    address = builder.bitcast(address, vectors[0].type.as_pointer())
    for index, vector in enumerate(vectors):
        builder.store(vector, builder.gep(address, [_INDEX(index)]), align=1)


def _in_every_lane(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, lanes)(None))


def _transposed(builder: Any, eight: list[Any]) -> list[Any]:
    """Bit j of a byte of vector k changes places with bit k of that byte of vector j."""
    eight = list(eight)
    for apart, kept in (1, 0x55), (2, 0x33), (4, 0x0F):
        shift, mask = _BITMAP([apart] * 2), _BITMAP([kept * 0x0101010101010101] * 2)
        for low in (low for low in range(8) if not low & apart):
            moved = builder.xor(builder.lshr(eight[low], shift), eight[low + apart])
            moved = builder.and_(moved, mask)
            eight[low] = builder.xor(eight[low], builder.shl(moved, shift))
            eight[low + apart] = builder.xor(eight[low + apart], moved)
    return eight


def _ways(builder: Any, bitmaps: Any, conditions: Any, root: Any, levels: int) -> list[Any]:
    """For each level of a full tree, from the last up, the bitmap of the rows that go right."""
    ways = [_BITMAP(None)] * MOST_LEVELS
    firsts = [builder.gep(conditions, [builder.shl(root, _INDEX(n))]) for n in range(levels)]

    def visit(level: int, place: int, rows: Any) -> None:
        if level < levels:
            met = _load(builder, bitmaps, _load(builder, firsts[level], place), _BITMAP)
            right = builder.and_(rows, met)
            ways[levels - 1 - level] = builder.or_(ways[levels - 1 - level], right)
            visit(level + 1, 2 * place + 1, right)
            visit(level + 1, 2 * place, builder.xor(rows, right))

    visit(0, 0, _BITMAP([-1, -1]))
    return ways


@intrinsic
def _at(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.gep(data, [arguments[1]])

    return types.CPointer(array.dtype)(array, types.intp), generate


@intrinsic
def _find_exits(_: Any, exits: Any, bitmaps: Any, conditions: Any, root: Any, levels: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        exits, bitmaps, conditions, root, levels = arguments
        done = builder.append_basic_block()
        choice = builder.switch(levels, done)
        for count in range(MOST_LEVELS + 1):
            builder.position_at_end(builder.append_basic_block())
            choice.add_case(count, builder.block)
            ways = _ways(builder, bitmaps, conditions, root, count)
            _store(builder, _transposed(builder, ways), exits)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(exits, bitmaps, conditions, types.intp, types.intp), generate


@intrinsic
def _to_bitmaps(_: Any, bitmaps: Any, octets: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        eight = [_load(builder, arguments[1], BITMAP_BYTES * part, _BITMAP) for part in range(8)]
        _store(builder, _transposed(builder, eight), arguments[0])

    return types.void(bitmaps, octets), generate


@intrinsic
def _gather_rows(_: Any, bitmap: Any, before: Any, joining: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        before, joining = (_load(builder, address, 0, _BITMAP) for address in arguments[1:])
        _store(builder, [builder.or_(before, joining)], arguments[0])
        _store(builder, [_BITMAP(None)], arguments[2])

    return types.void(bitmap, before, joining), generate


@intrinsic
def _count_below(_: Any, bounds: Any, key: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        keys = _in_every_lane(builder, arguments[1], SEARCH_LANES)
        is_below = builder.icmp_signed("<", _load(builder, arguments[0], 0, keys.type), keys)
        bits = builder.zext(builder.bitcast(is_below, ir.IntType(SEARCH_LANES)), _INDEX)
        return builder.ctpop(bits)

    return types.intp(bounds, types.int32), generate


@intrinsic
def _set_flags(_: Any, flags: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        counts = _in_every_lane(builder, arguments[1], FLAG_LANES)
        is_set = builder.icmp_signed("<", counts.type(list(range(FLAG_LANES))), counts)
        _store(builder, [builder.zext(is_set, counts.type)], arguments[0])

    return types.void(flags, types.int16), generate


@intrinsic
def _add_leaves(_: Any, sums: Any, leaves: Any, exits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        (sums, leaves, exits), vector = arguments, ir.VectorType(ir.FloatType(), SUM_LANES)
        # Plain loads, since the gather instruction is far slower than these on many CPUs.
        found = vector(None)
        for lane in range(SUM_LANES):
            leaf = _load(builder, leaves, _load(builder, exits, lane))
            found = builder.insert_element(found, leaf, _WORD(lane))
        _store(builder, [builder.fadd(_load(builder, sums, 0, vector), found)], sums)

    return types.void(sums, leaves, exits), generate


# (contiguous array, flat index): the element's address.
at: Any = _at
# (exits, bitmaps, conditions, root, levels): takes a block through a full tree, in which node n
# sends the rows of `bitmaps[conditions[n]]` to node 2n + 1 and the others to 2n. Writes a byte for
# each row: its place among the nodes below the last level.
find_exits: Any = _find_exits
# (bitmaps, octets): from a byte for each row, the bitmap of each of its eight bits.
to_bitmaps: Any = _to_bitmaps
# (bitmap, before, joining): writes the union of two bitmaps, and empties the second.
gather_rows: Any = _gather_rows
# (bounds, key): how many of `SEARCH_LANES` int32 are below the key.
count_below: Any = _count_below
# (flags, count): writes 1 to the first `count` of `FLAG_LANES` int16, and 0 to the rest.
set_flags: Any = _set_flags
# (sums, leaves, exits): adds to each of `SUM_LANES` sums the leaf that its exit names.
add_leaves: Any = _add_leaves
