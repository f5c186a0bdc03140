"""Whether a value is what an annotation says, down to the dtype and dimensions of its arrays."""

from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np


def conforms(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return True
    if annotation is int:
        return isinstance(value, int | np.integer) and not isinstance(value, bool) and -(2**63) <= int(value) < 2**64
    if annotation is float:
        return isinstance(value, float | np.floating) or conforms(value, int)
    if annotation is bool:
        return isinstance(value, bool | np.bool_)
    if origin is Annotated:
        return type(value) is np.ndarray and (value.dtype, value.ndim) == arguments[1:]
    if origin in (Union, UnionType):
        return any(conforms(value, choice) for choice in arguments)
    if origin is Literal:
        return any(type(value) is type(choice) and value == choice for choice in arguments)
    if hasattr(origin, "__value__"):  # an alias, as NDArray is in some versions of NumPy
        return conforms(value, origin.__value__)
    return isinstance(value, origin or annotation) and (not arguments or _items_conform(value, origin, arguments))


def _items_conform(value: Any, container: Any, arguments: tuple[Any, ...]) -> bool:
    if container is dict:
        return all(conforms(key, arguments[0]) and conforms(item, arguments[1]) for key, item in value.items())
    if container is tuple and arguments[-1] is not ...:
        return len(value) == len(arguments) and all(map(conforms, value, arguments))
    return container not in (list, tuple) or all(conforms(item, arguments[0]) for item in value)
