"""Calling a kernel by its address, so that the caller is compiled once whichever specialisation it calls."""

from typing import Any

from numba import typeof
from numba.core import cgutils, types
from numba.extending import intrinsic

from soop.runtime.jit.struct import Struct


def kernel_address(kernel: Any, *arguments: Struct | int) -> int:
    """Of the code for arguments like these. The kernel must return nothing."""
    signature = tuple(map(typeof, arguments))
    kernel.compile(signature)
    compiled = kernel.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def struct_address(struct: Struct) -> int:
    """Stands for the struct in `call_at`, for as long as the struct lives."""
    return struct._address


@intrinsic
def call_at(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at `address` with a tuple of structs and int64s."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention = context.call_conv
        function = builder.inttoptr(args[0], convention.get_function_type(types.none, arguments.types).as_pointer())
        values = cgutils.unpack_tuple(builder, args[1])
        status, _ = convention.call_function(builder, function, types.none, arguments.types, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, arguments), generate
