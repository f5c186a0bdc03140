"""Builds an ONNX graph from expressions that read like NumPy. Python numbers become float64 constants."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import soop
from soop.runtime.arrays import Array

DOUBLE, INT64, UINT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.UINT64, TensorProto.STRING
ROWS = "rows"  # the name of the first axis of every input and output

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_MAX_BYTES = 2**31 - 2**26  # a protobuf message holds 2 GB


class NotExportableError(ValueError):
    """Some part of a model has no graph. The message names the part."""


class Port(NamedTuple):
    """An input or output of the graph. `shape` leaves out the axis of the rows."""

    name: str
    tensor: "Tensor"
    type: int
    shape: tuple[int, ...] = ()
    description: str = ""


class _Node(NamedTuple):
    operator: str
    inputs: list["Tensor"]
    outputs: list["Tensor"]
    attributes: dict[str, Any]


class Graph:
    def __init__(self) -> None:
        self._nodes: list[_Node] = []
        self._constants: dict[Tensor, Array] = {}

    def tensor(self, value: Any) -> "Tensor":
        """Return a tensor as it is, and anything else as a constant."""
        if isinstance(value, Tensor):
            return value
        constant = Tensor(self)
        self._constants[constant] = np.asarray(float(value) if type(value) is int else value)
        return constant

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        return self.add_with_outputs(1, operator, *inputs, **attributes)[0]

    def add_with_outputs(self, n_outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list["Tensor"]:
        outputs = [Tensor(self) for _ in range(n_outputs)]
        self._nodes.append(_Node(operator, list(map(self.tensor, inputs)), outputs, attributes))
        return outputs

    def to_model(self, name: str, inputs: Sequence[Port], outputs: Sequence[Port], metadata: dict[str, str]) -> Any:
        """Return the `onnx.ModelProto` of the nodes that the outputs depend on."""
        outputs = [port._replace(tensor=port.tensor.op("Identity")) for port in outputs]  # one tensor has one name
        names = {port.tensor: port.name for port in (*inputs, *outputs)}
        prefix = "t"
        while any(name.startswith(prefix) for name in names.values()):
            prefix = "_" + prefix
        nodes = []
        for node in reversed(self._nodes):
            if any(tensor in names for tensor in node.outputs):
                nodes.append(node)
                for tensor in (*node.inputs, *node.outputs):
                    names.setdefault(tensor, f"{prefix}{len(names)}")
        constants = {names[tensor]: values for tensor, values in self._constants.items() if tensor in names}
        arrays = [*constants.values(), *(value for node in nodes for value in node.attributes.values())]
        if sum(getattr(array, "nbytes", 0) for array in arrays) > _MAX_BYTES:
            raise NotExportableError("its graph is larger than the 2 GB that an ONNX file holds")
        graph = helper.make_graph(
            [_node_proto(node, names) for node in reversed(nodes)],
            name,
            list(map(_value_info, inputs)),
            list(map(_value_info, outputs)),
            [numpy_helper.from_array(values, name) for name, values in constants.items()],
        )
        model = helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            producer_name="soop",
            producer_version=soop.__version__,
        )
        helper.set_model_props(model, metadata)
        onnx.checker.check_model(model)
        return model


def _value_info(port: Port) -> Any:
    return helper.make_tensor_value_info(port.name, port.type, [ROWS, *port.shape], port.description)


def _node_proto(node: _Node, names: dict["Tensor", str]) -> Any:
    """An attribute that is an array becomes a tensor, except that one of int64 becomes a list of integers."""
    inputs, outputs = ([names[tensor] for tensor in tensors] for tensors in (node.inputs, node.outputs))
    proto = helper.make_node(node.operator, inputs, outputs, domain="ai.onnx.ml" * (node.operator in _ML_OPERATORS))
    for name, value in node.attributes.items():
        if isinstance(value, np.ndarray) and value.dtype == np.int64:  # `make_attribute` would check each of millions
            proto.attribute.add(name=name, type=AttributeProto.INTS).ints.extend(value.tolist())
        else:
            value = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            proto.attribute.append(helper.make_attribute(name, value))
    return proto


def integers(*values: Any) -> Array:
    """An int64 vector, as operators take shapes, axes and indices."""
    return np.hstack(values).astype(np.int64)


class Tensor:
    """A value in a graph. Unless it is said otherwise, it is a float64 matrix with a row for each input row."""

    __array_ufunc__ = None  # so that `array * tensor` comes to `__rmul__`

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def op(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.add(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __rsub__(self, other: Any) -> "Tensor":
        return self.graph.add("Sub", other, self)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __rtruediv__(self, other: Any) -> "Tensor":
        return self.graph.add("Div", other, self)

    def __floordiv__(self, other: Any) -> "Tensor":
        return (self / other).op("Floor")

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", np.asarray(other, np.float64))

    def __gt__(self, other: Any) -> "Tensor":
        return self.op("Greater", other)

    def __ge__(self, other: Any) -> "Tensor":
        return self.op("GreaterOrEqual", other)

    def __lt__(self, other: Any) -> "Tensor":
        return self.op("Less", other)

    def __le__(self, other: Any) -> "Tensor":
        return self.op("LessOrEqual", other)

    def __and__(self, other: Any) -> "Tensor":
        return self.op("And", other)

    def __or__(self, other: Any) -> "Tensor":
        return self.op("Or", other)

    __radd__, __rmul__ = __add__, __mul__

    def equals(self, other: Any) -> "Tensor":
        return self.op("Equal", other)

    def choose(self, if_true: Any, if_false: Any) -> "Tensor":
        """``np.where(self, if_true, if_false)``."""
        return self.op("Where", if_true, if_false)

    def cast(self, type: int = DOUBLE) -> "Tensor":
        return self.op("Cast", to=type)

    def filled(self, value: Any) -> "Tensor":
        """Replace NaN."""
        return self.op("IsNaN").choose(value, self)

    def finite_or(self, value: Any) -> "Tensor":
        """Replace NaN and the infinities."""
        return (self.op("Abs") < np.inf).choose(self, value)

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Like ``np.clip``, it keeps NaN, which the standard does not promise of its own operator."""
        return (self < low).choose(low, (self > high).choose(high, self))

    def columns(self, indices: Any) -> "Tensor":
        """``self[:, indices]``."""
        return self.op("Gather", np.asarray(indices, np.int64), axis=1)

    def take_from(self, table: Any) -> "Tensor":
        """``table[self]``, for a tensor of int64."""
        return self.graph.add("Gather", table, self)

    def lookup(self, keys: Array, values: Array, default: float = np.nan) -> "Tensor":
        """Replace each key by its value, and anything else by `default`. Keys are strings, float64 or int64."""
        return self.op(
            "LabelEncoder",
            keys_tensor=numpy_helper.from_array(keys),
            values_tensor=np.asarray(values, np.float64),
            default_tensor=np.array([default]),
        )

    def with_axis(self, axis: int) -> "Tensor":
        return self.op("Unsqueeze", integers(axis))

    def sum(self, axis: int = 1, *, keepdims: bool = True) -> "Tensor":
        return self.op("ReduceSum", integers(axis), keepdims=int(keepdims))

    def softmax(self) -> "Tensor":
        return self.op("Softmax", axis=1)

    def argmax(self) -> "Tensor":
        """The first index of each row's greatest value, as one column of int64."""
        return self.op("ArgMax", axis=1)

    def one_hot(self, width: int) -> "Tensor":
        """From one column of int64."""
        return self.equals(np.arange(width)).cast()

    def repeated(self, row: Any) -> "Tensor":
        """A matrix that has `row` for each row of this tensor."""
        return self.graph.add("Expand", row, concat([self.op("Shape", end=1), integers(len(row))], axis=0))


def concat(parts: Iterable[Any], axis: int = 1) -> Tensor:
    """Join tensors and constants, of which the first is a tensor."""
    first, *others = parts
    return first.op("Concat", *others, axis=axis) if others else first


def total(parts: Iterable[Any]) -> Tensor:
    """Add in order, as the estimators do, so that votes which tie there tie here."""
    first, *others = parts
    return sum(others, first)


def two_class_probabilities(log_odds: Tensor) -> Tensor:
    """From one column with the log odds of the second class. Unlike ``1 - p``, it is accurate near 0."""
    return (log_odds * np.array([0.0, 1.0])).softmax()


class Outputs(NamedTuple):
    """What a converter returns. A part that the model does not have is None."""

    values: Tensor | None = None  # `predict_proba` of a classifier, `predict` of a regressor or `transform`
    choice: Tensor | None = None  # one column of int64: the index of the predicted class
    scores: Tensor | None = None  # `decision_function`
