"""Vector loads and stores that stop short, so that one loop body also serves the end of an array."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from soop.runtime.jit.numba_compat import cgutils
from soop.runtime.jit.span import element_address
from soop.runtime.simd.vector import VectorType

_INT32 = ir.IntType(32)


def _locate(context: Any, builder: Any, signature: Any, args: Any, vector_type: Any) -> tuple[Any, Any, Any]:
    """The vector's address, whether all its lanes lie before `stop`, and a mask of those that do."""
    owner, start, stop = args[:3]
    count, lanes = builder.sub(stop, start), vector_type.count
    whole = builder.icmp_signed(">=", count, count.type(lanes))
    last = builder.add(start, builder.select(whole, count.type(lanes - 1), builder.sub(count, count.type(1))))
    element_address(context, builder, signature.args[0], owner, last)  # for its bounds check
    first = element_address(context, builder, signature.args[0], owner, start)
    numbers = ir.VectorType(count.type, lanes)
    counts = builder.insert_element(numbers(ir.Undefined), count, _INT32(0))
    counts = builder.shuffle_vector(counts, counts, ir.VectorType(_INT32, lanes)(None))
    mask = builder.icmp_signed("<", numbers(list(range(lanes))), counts)
    return builder.bitcast(first, vector_type.as_pointer()), whole, mask


def _call_masked(builder: Any, verb: str, vector_type: Any, result: Any, *args: Any) -> Any:
    name = f"llvm.masked.{verb}.v{vector_type.count}{vector_type.element.intrinsic_name}.p0"
    function_type = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


@intrinsic(prefer_literal=True)
def load_until(typing: Any, source: Any, start: Any, stop: Any, lanes: Any) -> Any:
    """`source[start : start + lanes]`, with 0 in the lanes from `stop` on. `start` must be below `stop`."""
    vector = VectorType(source.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = context.get_value_type(vector)
        address, whole, mask = _locate(context, builder, signature, args, vector_type)
        result = cgutils.alloca_once(builder, vector_type)
        with builder.if_else(whole, likely=True) as (plain, masked):  # masking is slow on some processors
            with plain:
                builder.store(builder.load(address, align=1), result)
            with masked:
                operands = (address, _INT32(1), mask, vector_type(None))
                builder.store(_call_masked(builder, "load", vector_type, vector_type, *operands), result)
        return builder.load(result)

    return vector(source, types.intp, types.intp, lanes), generate


@intrinsic
def store_until(typing: Any, target: Any, start: Any, stop: Any, vector: Any) -> Any:
    """`target[start : start + lanes] = vector`, leaving `target[stop:]` alone. `start` must be below `stop`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = args[3]
        address, whole, mask = _locate(context, builder, signature, args, values.type)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(values, address, align=1)
            with masked:
                _call_masked(builder, "store", values.type, ir.VoidType(), values, address, _INT32(1), mask)

    return (types.none(target, types.intp, types.intp, vector), generate) if target.dtype == vector.dtype else None
