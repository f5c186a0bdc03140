"""Scalar operations that Numba does not expose, as portable LLVM."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from soop.runtime.jit.numba_compat import cgutils
from soop.runtime.jit.span import element_address
from soop.runtime.simd.vector import call_llvm


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit of an int64, or 64 if there is none."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], cgutils.false_bit)


@intrinsic
def bit_length(typing: Any, bits: Any) -> Any:
    """`int.bit_length` of a non-negative int64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: call_llvm(builder, "ctpop", args[0].type, *args)


@intrinsic
def choose(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise` without a branch, for conditions that cannot be predicted."""
    result = typing.unify_types(types.unliteral(chosen), types.unliteral(otherwise))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        selection = builder.select(*args)
        selection.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selection

    return result(types.boolean, result, result), generate


@intrinsic
def prefetch(typing: Any, source: Any, index: Any) -> Any:
    """Start loading `source[index]` into the cache. The index may lie past the end, since a prefetch cannot fail."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = element_address(context, builder, source, args[0], args[1].type(0), 0)
        address = builder.bitcast(builder.gep(first, [args[1]]), cgutils.voidptr_t)
        for_reading, keep_close, is_data = map(ir.IntType(32), (0, 3, 1))
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[is_data.type] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, keep_close, is_data])

    return types.none(source, types.intp), generate


@intrinsic
def pinned(typing: Any, source: Any) -> Any:
    """Return `source`, through an empty piece of assembly that makes LLVM hold its address in one register.

    LLVM would fold the sum that made the address into each load and store. x86 processors take longer over
    an address of two registers: a tenth of the time of a loop that does nothing but add to a histogram.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.extract_value(args[0], 0)
        same = builder.asm(ir.FunctionType(address.type, [address.type]), "", "=r,0", [address], side_effect=False)
        same.attributes.add("readnone")
        return builder.insert_value(args[0], same, 0)

    return source(source), generate
