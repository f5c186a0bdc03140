"""A span whose address the compiler must hold in one register."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic


@intrinsic
def pinned(typing: Any, source: Any) -> Any:
    """`source`, through an empty piece of assembly.

    LLVM would fold the sum that made the address into each load and store. x86 processors take longer over
    an address of two registers: a tenth of the time of a loop that does nothing but add to cells.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.extract_value(args[0], 0)
        same = builder.asm(ir.FunctionType(address.type, [address.type]), "", "=r,0", [address], side_effect=False)
        same.attributes.add("readnone")
        return builder.insert_value(args[0], same, 0)

    return source(source), generate
