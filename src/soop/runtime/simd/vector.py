"""The SIMD vector type, its operators, and the functions that map to single LLVM operations."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from soop.runtime.jit.numba_compat import cgutils
from soop.runtime.jit.span import SpanType, element_address, make_span

Vector: TypeAlias = Any

_INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = types.unliteral(dtype), lanes
        super().__init__(f"vector({self.dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _by_kind(dtype: Any, real: Any, signed: Any, unsigned: Any) -> Any:
    if isinstance(dtype, types.Float):
        return real
    return signed if getattr(dtype, "signed", False) else unsigned


def _suffix(llvm_type: Any) -> str:
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    return llvm_type.intrinsic_name


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name` in its variant for the type of the first argument."""
    function_type = ir.FunctionType(result, [argument.type for argument in args])
    full_name = f"llvm.{name}.{_suffix(args[0].type)}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, full_name), args)


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector: VectorType) -> Any:
    if isinstance(value_type, VectorType):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, value_type, vector.dtype), _INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, vector.lanes)(None))


def _common(*operands: Any) -> VectorType | None:
    """The one vector type among the operands, if all the others are scalars that it can hold."""
    vectors = {operand for operand in operands if not isinstance(operand, types.Number | types.Boolean)}
    if len(vectors) != 1 or not isinstance(vector := vectors.pop(), VectorType):
        return None
    truncates = not isinstance(vector.dtype, types.Float) and any(isinstance(kind, types.Float) for kind in operands)
    return None if truncates else vector


def _lane_by_lane(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, dtype, *vectors)`, with scalar operands broadcast."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _common(*signature.args)
        assert vector is not None
        operands = (_broadcast(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True))
        return emit(builder, vector.dtype, *operands)

    return generate


def _define_operator(function: Any, emit: Callable[..., Any], result_dtype: Any = None) -> None:
    def typer(left: Any, right: Any) -> Any:
        vector = _common(left, right)
        return vector and VectorType(result_dtype or vector.dtype, vector.lanes)

    type_callable(function)(lambda typing: typer)
    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, VectorType, scalar)(_lane_by_lane(emit))
        lower_builtin(function, scalar, VectorType)(_lane_by_lane(emit))
    lower_builtin(function, VectorType, VectorType)(_lane_by_lane(emit))


def _instruction(*names: str) -> Callable[..., Any]:
    return lambda builder, dtype, left, right: getattr(builder, _by_kind(dtype, *names))(left, right)


def _comparison(symbol: str) -> Callable[..., Any]:
    real = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"  # as for scalars, NaN differs from itself
    names = (real, "icmp_signed", "icmp_unsigned")
    return lambda builder, dtype, left, right: getattr(builder, _by_kind(dtype, *names))(symbol, left, right)


for _name, _names in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    _define_operator(getattr(operator, f"__{_name}__"), _instruction(*_names))
    _define_operator(getattr(operator, f"__i{_name}__"), _instruction(*_names))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), types.boolean)


def _power(builder: Any, dtype: Any, base: Any, exponent: Any) -> Any:
    """LLVM turns a square into a product. Most other powers become one library call for each lane."""
    if not isinstance(dtype, types.Float):
        raise TypeError("** needs a vector of floats")
    return call_llvm(builder, "pow", base.type, base, exponent)


_define_operator(operator.pow, _power)


def _define_unary(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda typing: lambda vector: _common(vector))
    lower_builtin(function, VectorType)(_lane_by_lane(emit))


def _absolute(builder: Any, dtype: Any, vector: Any) -> Any:
    if isinstance(dtype, types.Float):
        return call_llvm(builder, "fabs", vector.type, vector)
    return call_llvm(builder, "abs", vector.type, vector, cgutils.false_bit)


def _negative(builder: Any, dtype: Any, vector: Any) -> Any:
    return builder.fneg(vector) if isinstance(dtype, types.Float) else builder.sub(vector.type(None), vector)


_define_unary(abs, _absolute)
_define_unary(operator.neg, _negative)
_define_unary(operator.invert, lambda builder, dtype, vector: builder.not_(vector))


@type_callable(operator.getitem)
def _type_lane(typing: Any) -> Any:
    return lambda vector, lane: vector.dtype if isinstance(vector, VectorType) else None


@lower_builtin(operator.getitem, VectorType, types.Integer)
def _get_lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_element(*args)


def _vector_address(context: Any, builder: Any, signature: Any, args: Any, vector: VectorType) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    first = element_address(context, builder, signature.args[0], args[0], index, vector.lanes)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, source: Any, start: Any, lanes: Any) -> Any:
    """`source[start : start + lanes]`, from a flat span or a contiguous array."""
    vector = VectorType(source.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, args, vector), align=1)

    return vector(source, start, lanes), generate


@intrinsic
def store(typing: Any, target: Any, start: Any, vector: Any) -> Any:
    """`target[start : start + lanes] = vector`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(context, builder, signature, args, vector), align=1)

    return (types.none(target, start, vector), generate) if target.dtype == vector.dtype else None


@intrinsic
def take(typing: Any, source: Any, indices: Any) -> Any:
    """`source[indices]`, by scalar loads: hardware gathers are no faster on most processors."""
    vector = VectorType(source.dtype, indices.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = context.get_value_type(vector)(ir.Undefined)
        for lane in map(_INT32, range(vector.lanes)):
            index = context.cast(builder, builder.extract_element(args[1], lane), indices.dtype, types.intp)
            item = builder.load(element_address(context, builder, source, args[0], index))
            result = builder.insert_element(result, item, lane)
        return result

    return vector(source, indices), generate


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane."""
    vector = VectorType(value, lanes.literal_value)
    return vector(value, lanes), lambda context, builder, _, args: _broadcast(context, builder, args[0], value, vector)


@intrinsic(prefer_literal=True)
def lane_numbers(typing: Any, lanes: Any) -> Any:
    """0, 1, 2 and so on, as int64."""
    vector = VectorType(types.int64, lanes.literal_value)
    return vector(lanes), lambda context, *_: context.get_value_type(vector)(list(range(vector.lanes)))


@intrinsic
def shuffle(typing: Any, first: Any, second: Any, picks: Any) -> Any:
    """Lanes of `first` followed by `second`, chosen by an int64 vector that is constant after inlining."""
    vector = VectorType(first.dtype, picks.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        everything = ir.VectorType(_INT32, 2 * first.lanes)(list(range(2 * first.lanes)))
        both = builder.shuffle_vector(args[0], args[1], everything)
        result = context.get_value_type(vector)(ir.Undefined)
        for lane in map(_INT32, range(vector.lanes)):
            item = builder.extract_element(both, builder.extract_element(args[2], lane))
            result = builder.insert_element(result, item, lane)
        return result

    return (vector(first, second, picks), generate) if first == second else None


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as another dtype, as `astype` would give it."""
    old, new = vector.dtype, dtype.dtype

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        grows = getattr(old, "bitwidth", 1) < new.bitwidth
        if isinstance(new, types.Float):
            name = _by_kind(old, "fpext" if grows else "fptrunc", "sitofp", "uitofp")
        else:
            from_real = "fptosi" if new.signed else "fptoui"
            name = _by_kind(old, from_real, "sext" if grows else "trunc", "zext" if grows else "trunc")
        return getattr(builder, name)(args[0], context.get_value_type(signature.return_type))

    return VectorType(new, vector.lanes)(vector, dtype), generate


@intrinsic
def reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    """The bits of a scalar or a vector, read as another dtype."""
    result = dtype.dtype
    if isinstance(value, VectorType):
        result = VectorType(result, value.lanes * value.dtype.bitwidth // result.bitwidth)
    return result(value, dtype), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `mask` holds. Either choice may be a scalar."""
    if isinstance(chosen, VectorType) or isinstance(otherwise, VectorType):
        vector = _common(chosen, otherwise)
    else:
        vector = VectorType(typing.unify_types(types.unliteral(chosen), types.unliteral(otherwise)), mask.lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = (_broadcast(context, builder, args[i], signature.args[i], vector) for i in (1, 2))  # type: ignore[arg-type]
        return builder.select(args[0], *choices)

    return vector and (vector(mask, chosen, otherwise), generate)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, left, right: builder.select(
        _comparison(symbol)(builder, dtype, left, right), left, right
    )


def _extreme(symbol: str) -> Any:
    def extreme(typing: Any, left: Any, right: Any) -> Any:
        vector = _common(left, right)
        return vector and (vector(left, right), _lane_by_lane(_pick(symbol)))

    return intrinsic(extreme)


# Where either operand is NaN, these give the second.
minimum = _extreme("<")
maximum = _extreme(">")


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend` on floats, fused where the processor can."""
    vector = _common(left, right, addend)
    generate = _lane_by_lane(lambda builder, _, *operands: call_llvm(builder, "fmuladd", operands[0].type, *operands))
    return vector and (vector(left, right, addend), generate)


@intrinsic
def square_root(typing: Any, vector: Any) -> Any:
    return vector(vector), _lane_by_lane(lambda builder, _, lanes: call_llvm(builder, "sqrt", lanes.type, lanes))


def _reduction(combine: Callable[..., Any]) -> Any:
    """Fold the upper half of the lanes onto the lower until one is left: the same order on every processor."""

    def emit(builder: Any, dtype: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            halves = (ir.VectorType(_INT32, half)(list(range(start, start + half))) for start in (0, half))
            vector = combine(builder, dtype, *[builder.shuffle_vector(vector, vector, lanes) for lanes in halves])
        return builder.extract_element(vector, _INT32(0))

    def reduction(typing: Any, vector: Any) -> Any:
        return (vector.dtype(vector), _lane_by_lane(emit)) if vector.lanes.bit_count() == 1 else None

    return intrinsic(reduction)


lane_sum = _reduction(_instruction("fadd", "add", "add"))
lane_min = _reduction(_pick("<"))
lane_max = _reduction(_pick(">"))


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """A vector of booleans as an int64, lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def spill(typing: Any, vector: Any) -> Any:
    """The lanes as a span, for a loop that reads them one by one. It must not outlive the calling function."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = cgutils.alloca_once(builder, args[0].type)
        builder.store(args[0], memory)
        return make_span(
            context, builder, signature.return_type, memory, context.get_constant(types.intp, vector.lanes)
        )

    return SpanType(vector.dtype)(vector), generate
