"""State that Python builds and kernels share, passed as one address.

Numba passes a named tuple by value, seven words for each array in it, which makes both calls and
compilation slow once a solver has dozens of arrays. Unlike a jitclass, a struct can be cached.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import addressof, c_char
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple, TypeAlias, TypeVar, dataclass_transform, get_args

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox

from soop.runtime.arrays import address_of
from soop.runtime.jit.numba_compat import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
)
from soop.runtime.jit.sources import source_stamp
from soop.runtime.jit.span import SpanType, make_span
from soop.runtime.jit.user_code import current_generation, is_user_code

_Value = TypeVar("_Value")

# An array or a struct that Python may replace while compiled code runs on other threads. See `used_by_threads`.
Replaceable: TypeAlias = Annotated[_Value, "replaceable"]
# An instance of any subclass of a struct. Compiled code sees only its address, which it can pass to `call_at`.
ByAddress: TypeAlias = Annotated[_Value, "by address"]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_WORD = ir.IntType(64)
_first_byte = c_char.from_buffer


class _Field(NamedTuple):
    word: int  # its place in the struct's memory; an array takes a word for its address and one per dimension
    numba_type: Any
    dtype: np.dtype[Any] | None = None
    is_invariant: bool = False


class StructType(types.Type):
    def __init__(self, instance_class: type["Struct"], generation: int = 0) -> None:
        self.instance_class, self.generation = instance_class, generation
        super().__init__(f"{instance_class.__module__}.{instance_class.__qualname__}")

    @property
    def key(self) -> tuple[type["Struct"], int]:
        return self.instance_class, self.generation

    @property
    def field_types(self) -> list[Any]:
        return [field.numba_type for field in self.instance_class._fields.values()]


class _UserStructType:
    """Gives a user's class a new type, and so new machine code, after a constant that their code reads has changed."""

    def __get__(self, instance: Any, owner: type["Struct"]) -> StructType:
        return StructType(owner, current_generation())


@dataclass_transform(kw_only_default=True)
class Struct:
    """Declare fields as in a dataclass: `int`, `float`, `bool`, another struct, or an annotation from `arrays`.

    Compiled code sees arrays as spans, and may assign to scalars. It can call the methods that are decorated with
    `helper` or `inline`, which are chosen at compile time by the struct's class.
    """

    _numba_type_: ClassVar[Any]
    _fields: ClassVar[dict[str, _Field]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}
    _n_words: ClassVar[int] = 0
    _is_in_use: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        source_stamp(cls.__module__)
        cls._numba_type_ = _UserStructType() if is_user_code(cls) else StructType(cls)
        cls._fields, cls._defaults = dict(cls._fields), dict(cls._defaults)
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if name in vars(cls):
                cls._defaults[name] = vars(cls)[name]
                delattr(cls, name)
            cls._fields[name] = field = _describe(annotation, cls._n_words)
            cls._n_words += 1 + getattr(field.numba_type, "ndim", 0)

    def __init__(self, **values: Any) -> None:
        values = self._defaults | values
        if values.keys() != self._fields.keys():
            raise TypeError(f"{type(self).__name__} got the wrong fields: {values.keys() ^ self._fields.keys()}")
        memory = bytearray(8 * self._n_words or 8)
        words = memoryview(memory)  # several times quicker than an array to write one value to
        vars(self).update(_words=words.cast("q"), _reals=words.cast("d"), _address=addressof(_first_byte(memory)))
        for name, value in values.items():
            _set(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_in_use and self._fields[name].is_invariant:
            raise TypeError(f"{name} cannot be replaced while other threads use the struct, unless it is Replaceable")
        _set(self, name, value)

    def __getattr__(self, name: str) -> Any:
        """Scalars, which are read from the shared memory because a kernel may have changed them."""
        if name not in self._fields:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        word, numba_type, _, _ = self._fields[name]
        if numba_type is types.float64:
            return self._reals[word]
        return bool(self._words[word] & 255) if numba_type is types.boolean else self._words[word]

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields alone. Serialisers such as skops read this, and cannot store the shared memory."""
        return {name: getattr(self, name) for name in self._fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Struct.__init__(self, **{name: _in_native_order(value) for name, value in state.items()})


@contextmanager
def used_by_threads(struct: Struct) -> Iterator[None]:
    """Refuse to replace the arrays and structs of `struct`, and of those within it, unless they are `Replaceable`.

    LLVM is told that these pointers are invariant, so a thread that stays inside a kernel may go on using the old one.
    Between two calls they can be replaced freely. A kernel that assigns to one is refused when it is compiled.
    """
    structs = [struct]
    for outer in structs:
        structs += [value for value in vars(outer).values() if isinstance(value, Struct)]
        vars(outer)["_is_in_use"] = True
    try:
        yield
    finally:
        for outer in structs:
            vars(outer)["_is_in_use"] = False


def _in_native_order(value: Any) -> Any:
    """A pickle may come from a machine of the other byte order."""
    return value.astype(value.dtype.newbyteorder("="), copy=False) if isinstance(value, np.ndarray) else value


def _set(struct: Struct, name: str, value: Any) -> None:
    word, numba_type, dtype, _ = struct._fields[name]
    words = struct._words
    if dtype is not None:
        if value.dtype != dtype or value.ndim != numba_type.ndim or not value.flags.c_contiguous:
            raise TypeError(f"{name} must be a C-contiguous {numba_type.ndim}-d array of {dtype}")
        words[word], words[word + 1] = address_of(value), len(value)
        if value.ndim == 2:
            words[word + 2] = value.shape[1]
        vars(struct)[name] = value
    elif numba_type is types.float64:
        struct._reals[word] = float(value)
    elif type(numba_type) is StructType:
        if type(value) is not numba_type.instance_class:
            raise TypeError(f"{name} must be exactly a {numba_type}")
        words[word] = value._address
        vars(struct)[name] = value
    elif numba_type is types.uint64:
        words[word], vars(struct)[name] = value._address, value
    else:
        words[word] = int(value)


def _describe(annotation: Any, word: int) -> _Field:
    if annotation in _SCALARS:
        return _Field(word, _SCALARS[annotation])
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return _Field(word, annotation._numba_type_, is_invariant=True)
    *inner, last = get_args(annotation)
    if last == "by address":
        return _Field(word, types.uint64)
    if last == "replaceable":
        return _describe(inner[0] if len(inner) == 1 else Annotated[*inner], word)._replace(is_invariant=False)
    dtype = np.dtype(inner[1])
    return _Field(word, SpanType(from_dtype(dtype), last), dtype, is_invariant=True)


register_model(StructType)(models.OpaqueModel)


@unbox(StructType)
def _unbox(struct_type: StructType, instance: Any, boxing: Any) -> Any:
    address = boxing.pyapi.object_getattr_string(instance, "_address")
    pointer = boxing.pyapi.long_as_voidptr(address)
    boxing.pyapi.decref(address)
    return NativeValue(pointer)


_lowered_methods: set[str] = set()


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:
        owner = struct_type.instance_class
        if name in owner._fields:
            return owner._fields[name].numba_type
        if not hasattr(getattr(owner, name, None), "py_func"):
            return None
        if name not in _lowered_methods:
            _lowered_methods.add(name)
            lower_builtin((StructType, name), StructType, types.VarArg(types.Any))(partial(_call_method, name))

        class Method(AbstractTemplate):
            key = (StructType, name)

            def generic(self, args: Any, keywords: Any) -> Any:
                method = types.Dispatcher(getattr(owner, name))
                return method.get_call_type(self.context, (struct_type, *args), keywords).as_method()

        return types.BoundFunction(Method, struct_type)


def _call_method(name: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    method = types.Dispatcher(getattr(signature.args[0].instance_class, name))
    call = context.get_function(method, signature)
    context.add_linking_libs(getattr(call, "libs", ()))
    return call(builder, args)


def _word_address(builder: Any, struct: Any, word: int, stored_as: Any) -> Any:
    words = builder.bitcast(struct, _WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [_WORD(word)], inbounds=True), stored_as.as_pointer())


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct_type: StructType, struct: Any, name: str) -> Any:
    word, numba_type, _, is_invariant = struct_type.instance_class._fields[name]

    def load(offset: int, stored_as: Any) -> Any:
        value = builder.load(_word_address(builder, struct, word + offset, stored_as))
        if is_invariant:  # This lets LLVM keep the word in a register across stores.
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(numba_type, SpanType):
        shape = [load(1 + axis, _WORD) for axis in range(numba_type.ndim)]
        return make_span(context, builder, numba_type, load(0, struct.type), *shape)
    if isinstance(numba_type, StructType):
        return load(0, struct.type)
    address = _word_address(builder, struct, word, context.get_data_type(numba_type))
    return context.unpack_value(builder, numba_type, address)


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    word, numba_type, _, _ = signature.args[0].instance_class._fields[name]
    if numba_type not in _SCALARS.values():
        raise TypeError(f"a kernel can assign only to scalar fields, not to {name}")
    address = _word_address(builder, args[0], word, context.get_data_type(numba_type))
    context.pack_value(builder, numba_type, context.cast(builder, args[1], signature.args[1], numba_type), address)
