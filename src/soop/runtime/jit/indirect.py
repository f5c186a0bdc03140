"""Calling a kernel by its address, so that the caller is compiled once whichever specialisation it calls."""

from typing import Any

from numba import typeof, types
from numba.extending import intrinsic

from soop.runtime.arrays import Array
from soop.runtime.jit.numba_compat import cgutils
from soop.runtime.jit.span import SpanType
from soop.runtime.jit.struct import Struct


def kernel_address(kernel: Any, *arguments: Struct | Array | int) -> int:
    """Return the address of a kernel's code for arguments of these types. The kernel must return nothing.

    An array stands for a span of its dtype.
    """
    kinds = map(typeof, arguments)
    signature = (SpanType(kind.dtype, kind.ndim) if isinstance(kind, types.Array) else kind for kind in kinds)
    return kernel.address(tuple(signature))


def struct_address(struct: Struct) -> int:
    """Return the number that stands for a struct in `call_at`, for as long as the struct lives."""
    return struct._address


@intrinsic
def call_at(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at `address` with a tuple of structs, spans and int64s."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        function = builder.inttoptr(args[0], convention.get_function_type(types.none, arguments.types).as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        status, _ = convention.call_function(builder, function, types.none, arguments.types, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, arguments), generate
