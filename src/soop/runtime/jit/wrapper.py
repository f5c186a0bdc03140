"""The function through which Python calls a kernel, and the loading of a kernel's object code.

Numba's own wrapper calls Numba's C helpers, and loading it means unpickling Numba's objects and importing its whole
compiler. This one uses only CPython's stable ABI and the first fields of NumPy's array struct. So the object code works
with any version of Python, NumPy and Numba, and loads in about a millisecond.
"""

import ctypes
import pickle
from typing import Any, NamedTuple, NoReturn

from llvmlite import binding, ir
from numba import types

from soop.runtime.jit.numba_compat import HOST, cgutils, target_machine

KERNEL_SYMBOL, WRAPPER_SYMBOL = "soop_kernel", "soop_wrapper"

_OBJECT, _WORD = cgutils.voidptr_t, cgutils.intp_t
_DATA, _SHAPE, _STRIDES = 0, 2, 3  # words of NumPy's array struct, after the object's header
_TAKES_TUPLE_AND_KEYWORDS = 3  # METH_VARARGS | METH_KEYWORDS


def wrapper_module(context: Any, signature: Any) -> Any:
    """Return LLVM IR for a built-in function that unpacks its arguments, and calls the kernel without the GIL.

    The dispatcher has checked the arguments' types already. The function's `self` is `_raise`.
    """
    module, convention, result_type = context.create_module("wrapper"), context.call_conv, signature.return_type
    kernel = ir.Function(module, convention.get_function_type(result_type, signature.args), KERNEL_SYMBOL)
    wrapper = ir.Function(module, ir.FunctionType(_OBJECT, [_OBJECT] * 3), WRAPPER_SYMBOL)
    builder = ir.IRBuilder(wrapper.append_basic_block())
    python, (raiser, arguments, _) = context.get_python_api(builder), wrapper.args
    values = _unbox_items(python, signature.args, arguments)
    thread = python.save_thread()
    status, result = convention.call_function(builder, kernel, result_type, signature.args, values, attrs=("noinline",))
    python.restore_thread(thread)
    with cgutils.if_unlikely(builder, status.is_error):
        with builder.if_then(status.is_user_exc):
            exception = builder.load(status.excinfoptr)
            size = builder.sext(builder.extract_value(exception, 1), _WORD)
            pickled = python.bytes_from_string_and_size(builder.extract_value(exception, 0), size)
            python.call_function_objargs(raiser, [pickled])
            python.decref(pickled)
        builder.ret(_OBJECT(None))
    with builder.if_then(status.is_none):
        python.return_none()
    builder.ret(python.from_native_value(getattr(result_type, "type", result_type), result))  # an Optional has a type
    return module


def _unbox_items(python: Any, item_types: Any, items: Any) -> list[Any]:
    return [_unbox(python, item_type, python.tuple_getitem(items, index)) for index, item_type in enumerate(item_types)]


def _unbox(python: Any, value_type: Any, value: Any) -> Any:
    if isinstance(value_type, types.Omitted):
        return None
    if isinstance(value_type, types.Array):
        return _unbox_array(python.context, python.builder, value_type, value)
    if isinstance(value_type, types.BaseTuple):
        return python.context.make_tuple(python.builder, value_type, _unbox_items(python, value_type, value))
    native = python.to_native_value(value_type, value)
    if native.cleanup:
        raise TypeError(f"a kernel takes numbers, arrays, structs and tuples of them, not {value_type}")
    with cgutils.if_unlikely(python.builder, native.is_error):
        python.builder.ret(_OBJECT(None))
    return native.value


def _unbox_array(context: Any, builder: Any, array_type: Any, value: Any) -> Any:
    def field(word: int, pointee: Any) -> Any:
        address = builder.gep(value, [_WORD(object.__basicsize__ + word * _WORD.width // 8)])
        return builder.load(builder.bitcast(address, pointee.as_pointer().as_pointer()))

    def per_axis(word: int) -> list[Any]:
        return [builder.load(builder.gep(field(word, _WORD), [_WORD(axis)])) for axis in range(array_type.ndim)]

    item = context.get_data_type(array_type.dtype)
    array = context.make_array(array_type)(context, builder)
    layout = {"shape": per_axis(_SHAPE), "strides": per_axis(_STRIDES), "itemsize": context.get_abi_sizeof(item)}
    context.populate_array(array, data=field(_DATA, item), meminfo=None, parent=value, **layout)
    return array._getvalue()


def _raise(pickled: bytes) -> NoReturn:
    exception, arguments, _ = pickle.loads(pickled)
    raise exception(*arguments or ())


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_in_use: list[Any] = []  # Code is never unloaded, since structs and other threads may hold its address.


class LoadedKernel(NamedTuple):
    """One signature of a kernel, in memory. Numba's dispatcher reads the first three fields."""

    entry_point: Any
    signature: Any
    objectmode: bool
    address: int  # of the kernel itself, for `call_at`


def load(object_code: bytes, name: str, argument_types: tuple[Any, ...]) -> LoadedKernel:
    """Link object code into this process. Each kernel has an engine of its own, so their symbols cannot collide."""
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine(*HOST))
    engine.add_object_file(binding.ObjectFileRef.from_data(object_code))
    definition = _MethodDefinition(
        name.encode(), engine.get_function_address(WRAPPER_SYMBOL), _TAKES_TUPLE_AND_KEYWORDS
    )
    _in_use.append((engine, definition))
    function = _new_builtin(ctypes.addressof(definition), _raise, None)
    return LoadedKernel(function, types.Any(*argument_types), False, engine.get_function_address(KERNEL_SYMBOL))
