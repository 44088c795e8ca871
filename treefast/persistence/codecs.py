"""Class codecs, which convert an object to named fields, and validated fields to an object."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin

from treefast._param_validation import N_JOBS, Constraint, instance_of
from treefast.data import Schema
from treefast.data.training_set import TrainingSet, list_classes
from treefast.ensemble.bags import Bag, RowSample
from treefast.ensemble.callbacks import omit_callbacks
from treefast.persistence import metadata_requests
from treefast.persistence.allocation_limit import AllocationLimit, is_count, require, require_equal

type FieldConstraints = Mapping[str, Constraint]
type FieldValues = dict[str, Any]
type ModelCheck = Callable[[Any, AllocationLimit], None]


class ClassCodec(NamedTuple):
    """`fields` lists every field that a record of the class may contain."""

    cls: type
    fields: tuple[str, ...]
    write: Callable[[Any], dict[str, Any]]
    read: Callable[[dict[str, Any], AllocationLimit], Any]


def int_in_range(minimum: int = 0, maximum: int = 2**63 - 1) -> Constraint:
    return Constraint(
        f"an int from {minimum} to {maximum}", lambda value: is_count(value, minimum, maximum)
    )


def array_of(dtype: Any, *ndims: int) -> Constraint:
    """Accept an array whose `ndim` is in `ndims`, and of any dtype if `dtype` is None."""
    return Constraint(
        f"an array with ndim in {ndims}"
        + ("" if dtype is None else f" and dtype {np.dtype(dtype)}"),
        lambda value: (
            type(value) is np.ndarray
            and value.ndim in ndims
            and (dtype is None or value.dtype == dtype)
        ),
    )


def list_of(item: Constraint) -> Constraint:
    return Constraint(
        f"a non-empty list, each item {item.description}",
        lambda value: type(value) is list and len(value) > 0 and all(map(item.accepts, value)),
    )


ANY = Constraint("anything", lambda value: True)
FLOAT = instance_of("a float", float)
SCHEMA = instance_of("a schema", Schema)
VECTOR, MATRIX = array_of(np.float64, 1), array_of(np.float64, 2)
CLASSES = array_of(None, 1) | list_of(array_of(None, 1))
BAG_FIELDS = {"bag_": instance_of("a bag", Bag, RowSample)}
# These are recomputed from `schema_` and `classes_`, so they cannot be inconsistent.
DERIVED_FIELDS = "n_features_in_", "feature_names_in_", "is_categorical_", "n_classes_"


def make_field_checker(
    class_name: str, required: FieldConstraints, optional: FieldConstraints
) -> Callable[[FieldValues], None]:
    constraints = {**optional, **required}
    names, required_names = frozenset(constraints), frozenset(required)
    checked = [
        (name, constraint) for name, constraint in constraints.items() if constraint is not ANY
    ]

    def check_fields(values: FieldValues) -> None:
        if not values.keys() >= required_names:
            raise ValueError(f"{class_name} lacks {sorted(required_names - values.keys())}")
        if not names.issuperset(values):
            name = min(values.keys() - names)
            raise ValueError(f"{class_name} has the attribute {name!r}, which is not in the format")
        for name, constraint in checked:
            if name in values and not constraint.accepts(values[name]):
                raise ValueError(f"{class_name}.{name} must be {constraint.description}")

    return check_fields


def make_record_codec(
    cls: type,
    fields: FieldConstraints,
    check: ModelCheck | None = None,
    *,
    write: Callable[[Any], dict[str, Any]] | None = None,
    build: Callable[..., Any] | None = None,
) -> ClassCodec:
    """Return a codec for a dataclass, or any class whose constructor takes its attributes.

    If the fields differ from the attributes, `write` returns them and `build` takes them.
    """
    check_fields = make_field_checker(cls.__name__, fields, {})

    def write_attributes(value: Any) -> dict[str, Any]:
        return {name: getattr(value, name) for name in fields}

    def read(values: dict[str, Any], limit: AllocationLimit) -> Any:
        check_fields(values)
        value = (build or cls)(**values)
        if check:
            check(value, limit)
        return value

    return ClassCodec(cls, tuple(fields), write or write_attributes, read)


def make_object_codec(
    cls: type,
    fitted: FieldConstraints | None = None,
    check: ModelCheck | None = None,
    optional: FieldConstraints | None = None,
) -> ClassCodec:
    """Return a codec for an object that stores its parameters and, once fitted, attributes."""
    parameters = dict.fromkeys(inspect.signature(cls).parameters, ANY)
    required, others = parameters | dict(fitted or {}), dict(optional or {})
    if "n_jobs" in required:  # `fit` validates the other parameters.
        required["n_jobs"] = N_JOBS
    check_unfitted = make_field_checker(cls.__name__, parameters, others)
    check_fitted = make_field_checker(cls.__name__, required, others)
    fitted_names = [name for name in (*required, *others) if name.endswith("_")]

    def read(values: dict[str, Any], limit: AllocationLimit) -> Any:
        requested = values.pop(metadata_requests.ATTRIBUTE, None)
        is_fitted = not values.keys().isdisjoint(fitted_names)
        (check_fitted if is_fitted else check_unfitted)(values)
        value: Any = object.__new__(cls)
        value.__dict__ = values
        if is_fitted and check:
            check(value, limit)
        if requested is not None:
            metadata_requests.set_requests(value, requested)
        return value

    def write(value: Any) -> dict[str, Any]:
        fields = omit_callbacks(vars(value))
        if metadata_requests.ATTRIBUTE in fields:
            fields[metadata_requests.ATTRIBUTE] = metadata_requests.list_requests(value)
        return fields

    return ClassCodec(cls, (*required, *others), write, read)


def make_estimator_codec(
    cls: type, fitted: FieldConstraints, check: ModelCheck, optional: FieldConstraints | None = None
) -> ClassCodec:
    """Return a codec for an estimator with `fitted` and the `TrainingSet` attributes."""
    common = {"schema_": SCHEMA, "n_outputs_": int_in_range(1)}
    if issubclass(cls, ClassifierMixin):
        common["classes_"] = CLASSES

    def restore_and_check(model: Any, limit: AllocationLimit) -> None:
        classes = list_classes(model)
        if classes is not None:
            require_equal("the number of outputs in classes_", len(classes), model.n_outputs_)
            require(all(map(len, classes)), "classes_ is empty for an output")
        no_rows = np.empty((0, model.n_outputs_))
        vars(model).update(
            TrainingSet(model.schema_, no_rows, no_rows, None, classes).get_fitted_attributes()
        )
        check(model, limit)

    optional = BAG_FIELDS | dict(optional or {})
    codec = make_object_codec(cls, common | dict(fitted), restore_and_check, optional)
    return omit_fields(codec, *DERIVED_FIELDS)


def omit_fields(codec: ClassCodec, *names: str) -> ClassCodec:
    """Return a codec that does not write the attributes in `names`."""
    return codec._replace(
        write=lambda model: {k: v for k, v in codec.write(model).items() if k not in names}
    )
