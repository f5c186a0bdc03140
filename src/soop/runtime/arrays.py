"""Array annotations. Each carries the dtype and dimensions that a `Struct` field needs."""

import math
import sys
from ctypes import c_void_p
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_LINE_BYTES = 64

Array: TypeAlias = NDArray[Any]

Bools: TypeAlias = Annotated[Array, np.bool_, 1]
Bytes: TypeAlias = Annotated[Array, np.uint8, 1]
Int8s: TypeAlias = Annotated[Array, np.int8, 1]
Int32s: TypeAlias = Annotated[Array, np.int32, 1]
Ints: TypeAlias = Annotated[Array, np.int64, 1]
UInt32s: TypeAlias = Annotated[Array, np.uint32, 1]
UInt64s: TypeAlias = Annotated[Array, np.uint64, 1]
Float32s: TypeAlias = Annotated[Array, np.float32, 1]
Floats: TypeAlias = Annotated[Array, np.float64, 1]

ByteTable: TypeAlias = Annotated[Array, np.uint8, 2]
Int32Table: TypeAlias = Annotated[Array, np.int32, 2]
IntTable: TypeAlias = Annotated[Array, np.int64, 2]
Float32Table: TypeAlias = Annotated[Array, np.float32, 2]
FloatTable: TypeAlias = Annotated[Array, np.float64, 2]


def address_of(array: Array) -> int:
    """Return ``array.ctypes.data``, which would itself add half to the time of a small tree's fit.

    NumPy's C ABI puts the address right after the object's header, where every compiled extension reads it.
    """
    return c_void_p.from_address(id(array) + object.__basicsize__).value or 0


def _check_array_layout() -> None:
    """A kernel that got a wrong address would corrupt memory, so an interpreter with another layout is refused."""
    view = np.empty(2)[1:]
    if sys.implementation.name != "cpython" or address_of(view) != view.ctypes.data:
        raise ImportError(f"soop needs CPython and the array layout of NumPy 2, but this is NumPy {np.__version__}.")


_check_array_layout()


def aligned(shape: int | tuple[int, ...], dtype: Any = np.float64, make: Any = np.empty) -> Array:
    """A new array that starts on a cache line, so that no whole vector in it straddles two."""
    n_bytes = np.dtype(dtype).itemsize * (math.prod(shape) if isinstance(shape, tuple) else shape)
    memory = make(n_bytes + _LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % _LINE_BYTES)


def read_only(array: Array) -> Array:
    """A view for passing to a kernel, which Numba would otherwise compile for writable and read-only apart."""
    view = array.view()
    view.flags.writeable = False
    return view


def narrowed(values: Array) -> Array:
    """Non-negative numbers in the smallest dtype that holds them exactly."""
    top = values.max(initial=0)
    if top < 2**32:
        whole = values.astype(np.min_scalar_type(int(top)))
        if (whole == values).all():
            return whole
    return values
