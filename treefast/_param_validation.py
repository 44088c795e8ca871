"""Constraints on parameters, with error messages that state the allowed values."""

import inspect
import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, dataclass_transform

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. Like scikit-learn's, it is both kinds of error."""


@dataclass(frozen=True, slots=True)
class Constraint:
    """A set of allowed values. `a | b` allows the union."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, value: Any, name: str, estimator_name: str) -> None:
        if not self.accepts(value):
            raise ParameterError(
                f"The {name!r} parameter of {estimator_name} must be {self.description}. "
                f"Got {value!r}."
            )


def is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def integer(minimum: int) -> Constraint:
    return Constraint(
        f"an int of at least {minimum}", lambda value: is_integer(value) and value >= minimum
    )


def number(minimum: float, maximum: float = math.inf, *, open_ends: str = "") -> Constraint:
    """Allow a finite number in an interval. `open_ends` holds "(" or ")" to exclude a bound."""
    opening = "(" if "(" in open_ends else "["
    closing = ")" if ")" in open_ends or maximum == math.inf else "]"

    def accepts(value: Any) -> bool:
        is_number = isinstance(value, float | Real)
        return (
            is_number
            and (minimum < value if opening == "(" else minimum <= value)
            and (value < maximum if closing == ")" else value <= maximum)
        )

    return Constraint(f"a number in {opening}{minimum}, {maximum}{closing}", accepts)


def fraction(*, open_ends: str = "(") -> Constraint:
    """Allow a float in [0, 1]. An int is rejected, because it would mean a count."""
    interval = number(0, 1, open_ends=open_ends)
    return Constraint(
        interval.description.replace("number", "float"),
        lambda value: not isinstance(value, Integral) and interval.accepts(value),
    )


def one_of(*options: str) -> Constraint:
    return Constraint(
        " or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options
    )


def instance_of(description: str, *types: type) -> Constraint:
    return Constraint(description, lambda value: isinstance(value, types))


NONE = Constraint("None", lambda value: value is None)
BOOLEAN = instance_of("True or False", bool, np.bool_)
MIN_SAMPLES_SPLIT = integer(2) | fraction()
MIN_SAMPLES_LEAF = integer(1) | fraction(open_ends="()")
N_JOBS = NONE | Constraint("an int other than 0", lambda value: is_integer(value) and value != 0)
RANDOM_STATE = (
    NONE
    | Constraint("an int in [0, 2**32)", lambda value: is_integer(value) and 0 <= value < 2**32)
    | instance_of("a RandomState", np.random.RandomState)
)
CLASS_WEIGHT = NONE | one_of("balanced") | instance_of("a dict or a list of dicts", Mapping, list)


def check_parameters(estimator: Any, constraints: Mapping[str, Constraint]) -> None:
    estimator_name = type(estimator).__name__
    for name, constraint in constraints.items():
        constraint.check(getattr(estimator, name), name, estimator_name)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def generate_init[Estimator](
    *, kw_only: bool = False, insert_before: Mapping[str, str] | None = None
) -> Callable[[type[Estimator]], type[Estimator]]:
    """A class decorator that makes `__init__` from annotated attributes, as `dataclass` does.

    The class does not stay a dataclass: Dask would identify and rebuild one from its fields alone,
    which loses the fitted attributes.

    New keyword-only parameters follow the inherited ones in the signature, unless `insert_before`
    maps them to the parameter that they precede.
    """

    def decorate(cls: Any) -> Any:
        bases = [base for base in cls.__mro__[1:] if "_init_fields" in vars(base)]
        for base in bases:
            base.__dataclass_fields__ = base._init_fields
        dataclass(eq=False, repr=False, match_args=False, kw_only=kw_only)(cls)
        cls._init_fields = cls.__dataclass_fields__
        for decorated in cls, *bases:
            del decorated.__dataclass_fields__
        signature = inspect.signature(cls.__init__)
        names = list(signature.parameters)
        for name, successor in (insert_before or {}).items():
            names.remove(name)
            names.insert(names.index(successor), name)
        parameters = [signature.parameters[name] for name in names]
        cls.__init__.__signature__ = signature.replace(parameters=parameters)
        return cls

    return decorate


def with_shared_parameters[Documented: type](text: str) -> Callable[[Documented], Documented]:
    """A class decorator that puts `text` in place of ``{shared}`` in the docstring."""

    def fill_docstring(cls: Documented) -> Documented:
        if cls.__doc__:
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{shared}", textwrap.dedent(text))
        return cls

    return fill_docstring
