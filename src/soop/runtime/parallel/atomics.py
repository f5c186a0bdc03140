"""Atomic operations on int64 spans, and two ways of waiting, for threads that meet inside a kernel."""

import ctypes
import sys
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from soop.runtime.jit.numba_compat import cgutils
from soop.runtime.jit.span import element_address

if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system_yield = ctypes.CDLL(None).sched_yield
# Linked by name, because an address in the machine code could not be cached.
binding.add_symbol("soop_yield_core", ctypes.cast(_system_yield, ctypes.c_void_p).value)
yield_core = types.ExternalFunction("soop_yield_core", types.int32())


@intrinsic
def atomic_load(typing: Any, words: Any, index: Any) -> Any:
    """`words[index]`. All that its writer stored beforehand is visible afterwards."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(element_address(context, builder, words, *args), "acquire", 8)

    return types.int64(words, types.intp), generate


def _update(operation: str) -> Any:
    def update(typing: Any, words: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(
                operation, element_address(context, builder, words, *args[:2]), args[2], "acq_rel"
            )

        return types.int64(words, types.intp, types.int64), generate

    return intrinsic(update)


# Each takes (words, index, value) and returns what the word held before.
atomic_add = _update("add")
atomic_max = _update("max")
atomic_swap = _update("xchg")


@intrinsic
def pause(typing: Any) -> Any:
    """Tell the processor that this is a waiting loop."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        machine = binding.get_process_triple()
        if machine.startswith("x86"):
            name, operands = "llvm.x86.sse2.pause", []
        elif machine.startswith(("aarch64", "arm64")):
            name, operands = "llvm.aarch64.isb", [ir.IntType(32)(15)]
        else:
            return
        function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)

    return types.none(), generate
