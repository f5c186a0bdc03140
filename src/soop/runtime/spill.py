"""A vector's lanes in memory, for a loop that reads them one by one."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from soop.runtime.jit.numba_compat import cgutils
from soop.runtime.jit.span import SpanType, make_span


@intrinsic
def spill(typing: Any, vector: Any) -> Any:
    """A span on the calling function's stack. It must not outlive that function."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, args[0].type)
        builder.store(args[0], memory)
        return make_span(
            context, builder, signature.return_type, memory, context.get_constant(types.intp, vector.lanes)
        )

    return SpanType(vector.dtype)(vector), generate
