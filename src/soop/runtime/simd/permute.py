"""Rearranging the bytes of a vector in an order that is known only at run time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from soop.runtime.simd.vector import VectorType

_BYTES = VectorType(types.uint8, 16)


@intrinsic
def permute_bytes(typing: Any, vector: Any, picks: Any) -> Any:
    """`vector[picks]` for two vectors of 16 bytes. LLVM makes one instruction of this shape alone, on x86 and Arm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[0].type(ir.Undefined)
        for lane in map(ir.IntType(32), range(_BYTES.lanes)):
            item = builder.extract_element(args[0], builder.extract_element(args[1], lane))
            result = builder.insert_element(result, item, lane)
        return result

    return (_BYTES(vector, picks), generate) if vector == picks == _BYTES else None
