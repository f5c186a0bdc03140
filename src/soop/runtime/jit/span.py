"""Spans: how kernels see the arrays of a `Struct`.

A span is an address and a length. It has `s[i]`, `s[a:b]`, `len(s)` and, with two dimensions, `s[i]`
for a row and `s[i, j]`. Negative indices do not wrap around, so a signed index costs nothing and loops
vectorise without casts. `NUMBA_BOUNDSCHECK=1` checks every access.
"""

import operator
from typing import Any

from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from soop.runtime.jit.numba_compat import cgutils


class SpanType(types.Type):
    def __init__(self, dtype: Any, ndim: int = 1) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"span({dtype}, {ndim})")


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span_type: SpanType) -> None:
        members = [("data", types.CPointer(span_type.dtype)), ("length", types.intp), ("width", types.intp)]
        super().__init__(manager, span_type, members[: span_type.ndim + 1])


def make_span(context: Any, builder: Any, span_type: SpanType, data: Any, *shape: Any) -> Any:
    value_type = context.get_value_type(span_type)
    members = [builder.bitcast(data, value_type.elements[0]), *shape]
    return cgutils.make_anonymous_struct(builder, members, value_type)


def element_address(context: Any, builder: Any, owner_type: Any, owner: Any, index: Any, count: int = 1) -> Any:
    """The address of `count` elements of a one-dimensional span, or of a contiguous array read flat."""
    data, length = _data_and_length(context, builder, owner_type, owner)
    _check(context, builder, index, length, count)
    return builder.gep(data, [index], inbounds=True)


def _data_and_length(context: Any, builder: Any, owner_type: Any, owner: Any) -> tuple[Any, Any]:
    if isinstance(owner_type, SpanType) and owner_type.ndim == 1:
        return builder.extract_value(owner, 0), builder.extract_value(owner, 1)
    if isinstance(owner_type, types.Array) and owner_type.layout == "C":
        array = context.make_array(owner_type)(context, builder, owner)
        return array.data, array.nitems
    raise TypeError(f"expected a flat span or a C-contiguous array, not {owner_type}")


def _check(context: Any, builder: Any, index: Any, length: Any, count: int = 1) -> None:
    if context.enable_boundscheck:
        last = builder.add(index, index.type(count - 1))
        outside = builder.or_(builder.icmp_signed("<", index, index.type(0)), builder.icmp_signed(">=", last, length))
        with cgutils.if_unlikely(builder, outside):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))


@intrinsic
def span(typing: Any, array: Any) -> Any:
    """A C-contiguous array of one or two dimensions as a span."""
    if not isinstance(array, types.Array) or array.layout != "C" or array.ndim not in (1, 2):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        native = context.make_array(array)(context, builder, args[0])
        shape = cgutils.unpack_tuple(builder, native.shape)
        return make_span(context, builder, signature.return_type, native.data, *shape)

    return SpanType(array.dtype, array.ndim)(array), generate


@intrinsic
def view_as(typing: Any, source: Any, dtype: Any) -> Any:
    """The bytes of a flat span, read as another dtype."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, length = _data_and_length(context, builder, source, args[0])
        old, new = (length.type(context.get_abi_sizeof(context.get_data_type(t.dtype))) for t in (source, dtype))
        return make_span(context, builder, signature.return_type, data, builder.udiv(builder.mul(length, old), new))

    return SpanType(dtype.dtype)(source, dtype), generate


@intrinsic
def width_of(typing: Any, table: Any) -> Any:
    """The length of the rows of a two-dimensional span, which may have none."""
    return types.intp(table), lambda context, builder, _, args: builder.extract_value(args[0], 2)


def _item_type(owner: Any, index: Any) -> Any:
    if not isinstance(owner, SpanType):
        return None
    if isinstance(index, types.Integer):
        return owner.dtype if owner.ndim == 1 else SpanType(owner.dtype)
    if isinstance(index, types.SliceType) and not index.has_step and owner.ndim == 1:
        return owner
    if isinstance(index, types.BaseTuple) and len(index) == owner.ndim == 2:
        return owner.dtype
    return None


@type_callable(operator.getitem)
def _type_getitem(typing: Any) -> Any:
    return lambda owner, index: _item_type(owner, index)


@type_callable(operator.setitem)
def _type_setitem(typing: Any) -> Any:
    def typer(owner: Any, index: Any, value: Any) -> Any:
        fits = isinstance(owner, SpanType) and _item_type(owner, index) == owner.dtype
        return types.none if fits and typing.can_convert(value, owner.dtype) is not None else None

    return typer


@type_callable(len)
def _type_len(typing: Any) -> Any:
    return lambda owner: types.intp if isinstance(owner, SpanType) else None


def _row(context: Any, builder: Any, owner_type: SpanType, owner: Any, index: Any) -> Any:
    data, length, width = (builder.extract_value(owner, member) for member in range(3))
    _check(context, builder, index, length)
    first = builder.gep(data, [builder.mul(index, width)], inbounds=True)
    return make_span(context, builder, SpanType(owner_type.dtype), first, width)


def _item_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (owner_type, index_type), (owner, index) = signature.args[:2], args[:2]
    if owner_type.ndim == 2:
        row, index = cgutils.unpack_tuple(builder, index)
        owner = _row(context, builder, owner_type, owner, context.cast(builder, row, index_type[0], types.intp))
        owner_type, index_type = SpanType(owner_type.dtype), index_type[1]
    return element_address(context, builder, owner_type, owner, context.cast(builder, index, index_type, types.intp))


@lower_builtin(operator.getitem, SpanType, types.Integer)
@lower_builtin(operator.getitem, SpanType, types.BaseTuple)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    owner_type, index_type = signature.args
    if isinstance(signature.return_type, SpanType):
        return _row(context, builder, owner_type, args[0], context.cast(builder, args[1], index_type, types.intp))
    return context.unpack_value(builder, owner_type.dtype, _item_address(context, builder, signature, args))


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _get_slice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data, length = _data_and_length(context, builder, signature.args[0], args[0])
    start, stop = builder.extract_value(args[1], 0), builder.extract_value(args[1], 1)
    stop = builder.select(builder.icmp_signed("<", stop, length), stop, length)
    _check(context, builder, start, length, count=0)
    return make_span(context, builder, signature.return_type, builder.gep(data, [start]), builder.sub(stop, start))


@lower_builtin(operator.setitem, SpanType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    dtype = signature.args[0].dtype
    value = context.cast(builder, args[2], signature.args[2], dtype)
    context.pack_value(builder, dtype, value, _item_address(context, builder, signature, args))
    return context.get_dummy_value()


@lower_builtin(len, SpanType)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)
