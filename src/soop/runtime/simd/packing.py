"""Storing the chosen lanes of a vector side by side.

Only AVX-512 has an instruction for that, and elsewhere LLVM would move one lane at a time. So each 256 bits are
reordered by a permutation that is looked up by their mask, which is one instruction on AVX2.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from soop.runtime.jit.numba_compat import HAS_AVX512, HAS_VECTOR_COMPRESS, cgutils
from soop.runtime.jit.span import element_address
from soop.runtime.simd.vector import call_llvm

_INT32 = ir.IntType(32)
_WORDS = ir.VectorType(_INT32, 8)


def _permutations(n_lanes: int) -> list[int]:
    """For each mask, the words that its lanes consist of, as a byte each."""
    size = _WORDS.count // n_lanes
    chosen = ([word for word in range(_WORDS.count) if mask >> word // size & 1] for mask in range(2**n_lanes))
    return [sum(word << 8 * place for place, word in enumerate(words)) for words in chosen]


def _permuted(builder: Any, words: Any, packed_picks: Any) -> Any:
    picks = builder.zext(builder.bitcast(packed_picks, ir.VectorType(ir.IntType(8), _WORDS.count)), _WORDS)
    result = _WORDS(ir.Undefined)
    for lane in map(_INT32, range(_WORDS.count)):
        word = builder.extract_element(words, builder.extract_element(picks, lane))
        result = builder.insert_element(result, word, lane)
    return result


def _store_by_table(builder: Any, address: Any, vector: Any, mask: Any, n_lanes: int) -> None:
    """`n_lanes` of the vector's lanes make 256 bits."""
    entries = ir.ArrayType(ir.IntType(64), 2**n_lanes)(_permutations(n_lanes))
    table = cgutils.global_constant(builder.module, "permutations", entries)
    bits = builder.zext(builder.bitcast(mask, ir.IntType(vector.type.count)), ir.IntType(64))
    for first in range(0, vector.type.count, n_lanes):
        lanes = ir.VectorType(_INT32, n_lanes)(list(range(first, first + n_lanes)))
        words = builder.bitcast(builder.shuffle_vector(vector, vector, lanes), _WORDS)
        own_bits = builder.and_(builder.lshr(bits, bits.type(first)), bits.type(2**n_lanes - 1))
        picks = builder.load(builder.gep(table, [_INT32(0), own_bits]))
        builder.store(_permuted(builder, words, picks), builder.bitcast(address, _WORDS.as_pointer()), align=1)
        address = builder.gep(address, [builder.ctpop(own_bits)])


@intrinsic
def store_compressed(typing: Any, target: Any, start: Any, vector: Any, mask: Any) -> Any:
    """Store the lanes where `mask` holds from `start` on. The rest of a whole vector's room gets anything.

    The vector must be a multiple of 256 bits, in lanes of 32 or 64.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, lanes = element_address(context, builder, target, args[0], args[1], vector.lanes), args[2].type
        if HAS_AVX512 and HAS_VECTOR_COMPRESS:
            packed = call_llvm(builder, "experimental.vector.compress", lanes, *args[2:], lanes(ir.Undefined))
            builder.store(packed, builder.bitcast(address, lanes.as_pointer()), align=1)
        else:
            _store_by_table(builder, address, args[2], args[3], 256 // vector.dtype.bitwidth)

    is_whole = vector.dtype.bitwidth >= 32 and vector.lanes * vector.dtype.bitwidth % 256 == 0
    return (
        (types.none(target, types.intp, vector, mask), generate) if is_whole and target.dtype == vector.dtype else None
    )
