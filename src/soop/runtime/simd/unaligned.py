"""A gather from any byte offsets, for integers that are packed in fewer bytes than a word."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from soop.runtime.jit.span import element_address
from soop.runtime.simd.vector import VectorType

_INT32 = ir.IntType(32)


@intrinsic
def take_words(typing: Any, source: Any, indices: Any, step: Any) -> Any:
    """The uint32s that start at the bytes `indices * step` of a span of bytes."""
    vector = VectorType(types.uint32, indices.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = context.get_value_type(vector)(ir.Undefined)
        for lane in map(_INT32, range(vector.lanes)):
            index = context.cast(builder, builder.extract_element(args[1], lane), indices.dtype, types.intp)
            address = element_address(context, builder, source, args[0], builder.mul(index, args[2]), 4)
            word = builder.load(builder.bitcast(address, _INT32.as_pointer()), align=1)
            result = builder.insert_element(result, word, lane)
        return result

    return (vector(source, indices, types.intp), generate) if source.dtype == types.uint8 else None
