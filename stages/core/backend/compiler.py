"""numba's compiler, less the work that twins do not need.

numba builds machine code and two wrappers for every function. Here a helper stays LLVM code until
it is inlined, and a twin gets one small entry, which compiled code can call as well as Python.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target
from numba.np.arrayobj import populate_array

_WORD = ir.IntType(64)
_ENTRY = ir.FunctionType(_WORD, [_WORD] * 3)
# In bytes from the start of an object, as Python's and NumPy's C interfaces lay them out.
_TUPLE_ITEMS = tuple.__basicsize__
_SCALAR_VALUE = _ARRAY_DATA = object.__basicsize__
_ARRAY_SHAPE = _ARRAY_DATA + 16


class Helper(CPUDispatcher):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._options = options
        options = {"nopython": True, "forceinline": True, **options}
        super().__init__(function, targetoptions=options, pipeline_class=_Inlined)

    def add_overload(self, result: Any) -> None:
        # Callers look a function up by its entry point, but never call that.
        result = result._replace(entry_point=object())
        self.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._for_python(*arguments, **named)

    @cached_property
    def _for_python(self) -> Any:
        return numba.njit(**self._options)(self.py_func)


@global_compiler_lock
def compile_entry(twin: CPUDispatcher, kinds: tuple[types.Type, ...], name: str) -> JITCodeLibrary:
    """A library whose function `name(worker, workers, id(arguments))` runs the twin.

    `arguments` is a tuple of contiguous arrays, NumPy scalars, None and named tuples of those, of
    these `kinds`. The function gives 0, or the address of numba's record of what was raised.
    """
    flags = Flags()
    cpu_target.options.parse_as_flags(flags, twin.targetoptions)
    context, taken = cpu_target.target_context, (types.int64, types.int64, *kinds)
    result = compile_extra(
        *(cpu_target.typing_context, context, twin.py_func, taken, None, flags, {}),
        pipeline_class=_Inlined,
    )
    module = context.create_module(name)
    entry = ir.Function(module, _ENTRY, name)
    builder = ir.IRBuilder(entry.append_basic_block())
    values = [*entry.args[:2], *_unboxed_items(context, builder, entry.args[2], kinds)]
    described = result.fndesc
    callee = context.declare_function(module, described)
    status, _ = context.call_conv.call_function(
        builder, callee, described.restype, described.argtypes, values
    )
    raised = builder.ptrtoint(status.excinfoptr, _WORD)
    builder.ret(builder.select(status.is_error, raised, _WORD(0)))

    library = _Whole(context.codegen(), name)
    library.enable_object_caching()
    library.add_ir_module(module)
    library.add_linking_library(result.library)
    library.finalize()
    return library


def _load(builder: ir.IRBuilder, base: ir.Value, offset: int, kind: ir.Type = _WORD) -> ir.Value:
    return builder.load(builder.inttoptr(builder.add(base, _WORD(offset)), kind.as_pointer()))


def _unboxed_items(
    context: Any, builder: ir.IRBuilder, items: ir.Value, kinds: Iterable[types.Type]
) -> list[ir.Value]:
    return [
        _unboxed(context, builder, _load(builder, items, _TUPLE_ITEMS + 8 * place), kind)
        for place, kind in enumerate(kinds)
    ]


def _unboxed(context: Any, builder: ir.IRBuilder, item: ir.Value, kind: types.Type) -> ir.Value:
    if kind is types.none:
        return context.get_dummy_value()
    if isinstance(kind, types.NamedTuple | types.NamedUniTuple):
        return context.make_tuple(builder, kind, _unboxed_items(context, builder, item, kind.types))
    if not isinstance(kind, types.Array):
        model = context.data_model_manager[kind]
        return model.from_data(builder, _load(builder, item, _SCALAR_VALUE, model.get_data_type()))
    lengths = _load(builder, item, _ARRAY_SHAPE)
    shape = [_load(builder, lengths, 8 * axis) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in reversed(shape):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    populate_array(
        array,
        data=_load(builder, item, _ARRAY_DATA, array.data.type),
        shape=cgutils.pack_array(builder, shape, _WORD),
        strides=cgutils.pack_array(builder, strides[1:], _WORD),
        itemsize=strides[-1],
        meminfo=None,
    )
    return array._getvalue()


class _Part(JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        return

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _Whole(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Private symbols are dropped once inlined, and cannot clash with another process's.
        for symbol in (*self._final_module.functions, *self._final_module.global_variables):
            if not symbol.is_declaration and symbol.name != self.name:
                symbol.linkage = symbol.linkage if "NRT_" in symbol.name else "internal"
        super()._optimize_final_module()


class _Inlined(Compiler):
    def __init__(
        self, typing: Any, target: Any, _: Any, args: Any, returned: Any, flags: Any, locals: Any
    ) -> None:
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = _Part(target.codegen(), "part")
        super().__init__(typing, target, library, args, returned, flags, locals)
