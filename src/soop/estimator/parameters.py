"""The parameters of estimators. Each is declared once, by `parameter`, with its default and a rule for its values."""

import inspect
import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, make_dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, TypeVar, dataclass_transform, get_origin

import numpy as np

Kind = TypeVar("Kind", bound=type)


class InvalidParameterError(ValueError, TypeError):
    """Both kinds of error, as in scikit-learn."""


@dataclass(frozen=True)
class Rule:
    accepts: Callable[[Any], bool]
    wording: str
    alternatives: tuple[str, ...] = ()  # the wordings that `|` has joined

    def __or__(self, other: "Rule") -> "Rule":
        parts = (*(self.alternatives or [self.wording]), *(other.alternatives or [other.wording]))
        wording = f"{', '.join(parts[:-1])} or {parts[-1]}"
        return Rule(lambda value: self.accepts(value) or other.accepts(value), wording, parts)


def _within(kind: Rule, low: float, high: float, brackets: str) -> Rule:
    def accepts(value: Any) -> bool:
        if not kind.accepts(value):
            return False
        above = value >= low if brackets[0] == "[" else value > low
        return above and (value <= high if brackets[1] == "]" else value < high)

    return Rule(accepts, f"{kind.wording} in the range {brackets[0]}{low}, {high}{brackets[1]}")


def instance_of(kinds: Any, wording: str) -> Rule:
    return Rule(lambda value: isinstance(value, kinds), wording)


def whole(low: int, high: float = math.inf) -> Rule:
    return _within(instance_of(Integral, "an int"), low, high, "[)" if high == math.inf else "[]")


def real(low: float = -math.inf, high: float = math.inf, brackets: str = "[)") -> Rule:
    return _within(instance_of(Real, "a float"), low, high, brackets)


def fraction(brackets: str, high: float = 1.0) -> Rule:
    """A fraction, for parameters where an int means a count instead."""
    kind = Rule(lambda value: isinstance(value, Real) and not isinstance(value, Integral), "a float")
    return _within(kind, 0.0, high, brackets)


def one_of(*names: str) -> Rule:
    wording = f"a str among {{{', '.join(map(repr, names))}}}"
    return Rule(lambda value: isinstance(value, str) and value in names, wording)


def has_methods(*names: str) -> Rule:
    wording = f"an object implementing {' and '.join(map(repr, names))}"
    return Rule(lambda value: all(callable(getattr(value, name, None)) for name in names), wording)


NONE = instance_of(type(None), "None")
FLAG = instance_of((bool, np.bool_), "a bool")
DICT = instance_of(dict, "a dict")
CALLABLE = Rule(callable, "a callable")
ARRAY = Rule(lambda value: hasattr(value, "__len__") and not isinstance(value, str | dict), "an array-like")
SEED = whole(0, 2**32 - 1) | instance_of(np.random.RandomState, "a RandomState") | NONE
VERBOSITY = whole(0) | FLAG
JOBS = Rule(lambda value: isinstance(value, Integral) and value != 0, "a non-zero int") | NONE


class _Parameter(NamedTuple):
    rule: Rule
    default: Any
    kw_only: bool
    annotation: Any = Any


def parameter(rule: Rule, *, default: Any = MISSING, kw_only: bool = True) -> Any:
    """Declare a parameter in the body of a class that has the decorator `with_parameters`."""
    return _Parameter(rule, default, kw_only)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(parameter,))
def with_parameters(cls: Kind) -> Kind:
    """Write ``__init__`` and `_rules` from the parameters of a class and of its bases.

    As in a dataclass, an annotated plain value gives an inherited parameter a new default, and a `ClassVar` fixes it.
    The class does not become a dataclass, because Dask and other libraries hash and copy one by its fields alone, and
    would ignore all that it has learned.
    """
    declared: dict[str, _Parameter] = {}
    for base in reversed(cls.__mro__):
        declared |= vars(base).get("_parameters", {})
    for name, annotation in inspect.get_annotations(cls).items():
        if isinstance(value := vars(cls).get(name), _Parameter):
            declared[name] = value._replace(annotation=annotation)
            delattr(cls, name)
            if value.default is not MISSING:
                setattr(cls, name, value.default)
        elif ClassVar in (annotation, get_origin(annotation)):
            declared.pop(name, None)
        elif name in declared:
            declared[name] = declared[name]._replace(default=value)
    fields = [(name, own.annotation, field(default=own.default, kw_only=own.kw_only)) for name, own in declared.items()]
    init = vars(make_dataclass(cls.__name__, fields, eq=False, repr=False))["__init__"]
    init.__module__ = cls.__module__
    rules = {name: own.rule for name, own in declared.items()}
    for name, value in {"__init__": init, "_parameters": declared, "_rules": rules}.items():
        setattr(cls, name, value)
    return cls


def as_python_value(value: Any) -> Any:
    """Convert a NumPy scalar, whose arithmetic would overflow or round in its own narrow type."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def check_parameters(estimator: Any) -> None:
    """Check every parameter against its rule, and replace NumPy scalars by their Python values."""
    for name, rule in estimator._rules.items():
        value = getattr(estimator, name)
        if isinstance(value, np.generic):
            value = vars(estimator)[name] = as_python_value(value)
        if not rule.accepts(value):
            owner = type(estimator).__name__
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rule.wording}. Got {value!r} instead."
            )
