"""The validated and encoded arguments of `fit`, and the fitted attributes derived from them."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from treefast.data.diagnostics import warn_if_reordered
from treefast.data.feature_matrix import MAX_ROWS, EncodedFeatures, count_rows
from treefast.data.input_table import open_table
from treefast.data.schema import Schema
from treefast.data.shard import ALL_ROWS, Shard
from treefast.data.targets import ClassTargets, read_classes, read_numbers
from treefast.data.type_inference import read_features
from treefast.data.weights import apply_class_weight, read_weights


@dataclass(frozen=True, slots=True)
class TrainingSet:
    """Encoded features, targets and weights.

    `y` has shape (n_rows, n_outputs), and holds numbers or codes into `classes`. `weights` include
    class weights. A row is "active" if its weight is positive; the others count as deleted.
    In histogram boosting, X can be `PartitionedFeatures`, and the rows only those of a `shard`.
    """

    schema: Schema
    X: EncodedFeatures
    y: np.ndarray
    weights: np.ndarray | None
    classes: list[np.ndarray] | None
    shard: Shard = field(default=ALL_ROWS, kw_only=True)

    @property
    def n_classes(self) -> int:
        """The maximum number of classes of any output; 1 for regression."""
        return 1 if self.classes is None else max(map(len, self.classes))

    @property
    def n_active_rows(self) -> int:
        return len(self.y) if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def active_y(self) -> np.ndarray:
        return self.y if self.weights is None else self.y[self.weights > 0]

    @property
    def n_total_rows(self) -> int:
        """The row count that fractional sizes refer to: in an ensemble, before bootstrapping."""
        return self.n_active_rows

    @property
    def extra_params(self) -> Mapping[str, Any]:
        """The `ExactParams` arguments that an ensemble adds for the trees grown on this set."""
        return {}

    def select_rows(self, counts: np.ndarray) -> Self:
        """Return the set with each weight multiplied by a count or a mask. X is not copied."""
        return replace(self, weights=get_weights(self) * counts)

    def apply_class_weight(
        self, class_weight: Any, weights: np.ndarray | None
    ) -> np.ndarray | None:
        """Return `weights` times each row's class weight; for regression, `weights`."""
        if self.classes is None:
            return weights
        return apply_class_weight(
            class_weight, ClassTargets(self.y, self.classes), weights, self.shard
        )

    def get_fitted_attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that depend only on the data."""
        schema = self.schema
        attributes = {
            "schema_": schema,
            "n_features_in_": schema.n_features,
            "n_outputs_": self.y.shape[1],
            "is_categorical_": schema.is_categorical if schema.is_categorical.any() else None,
        }
        if schema.names is not None:
            attributes["feature_names_in_"] = schema.names
        if self.classes is not None:
            counts = [len(classes) for classes in self.classes]
            is_single = len(counts) == 1
            attributes["classes_"] = self.classes[0] if is_single else self.classes
            attributes["n_classes_"] = counts[0] if is_single else np.array(counts)
        return attributes


def get_weights(data: TrainingSet) -> np.ndarray:
    return np.ones(len(data.y)) if data.weights is None else data.weights


def list_classes(model: Any) -> list[np.ndarray] | None:
    """Return a fitted model's classes as in `TrainingSet.classes`: one array per output."""
    classes = getattr(model, "classes_", None)
    return [classes] if isinstance(classes, np.ndarray) else classes


def read_training_set(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    is_classification: bool,
    categorical_features: Any,
    class_weight: Any = None,
    declared_order: bool = False,
    schema: Schema | None = None,
    max_rows: int = MAX_ROWS,
    n_jobs: int | None = 1,
) -> TrainingSet:
    """Validate and encode the arguments of `fit`. A given `schema` is reused, not inferred."""
    if schema is None:
        schema, encoded = read_features(
            X, categorical_features, declared_order=declared_order, n_jobs=n_jobs
        )
    else:
        encoded = schema.encode(X, "the estimator", is_training=True)
    n_rows = count_rows(encoded)
    if n_rows > max_rows:
        raise ValueError(f"X has {n_rows:,} rows, but this estimator takes at most {max_rows:,}.")
    warn_if_reordered(X, y=y, sample_weight=sample_weight)
    if not is_classification:
        numbers = read_numbers(y, n_rows)
        return TrainingSet(schema, encoded, numbers, read_weights(sample_weight, n_rows), None)
    targets = read_classes(y, n_rows)
    weights = apply_class_weight(class_weight, targets, read_weights(sample_weight, n_rows))
    return TrainingSet(schema, encoded, targets.codes, weights, targets.classes)


def check_one_output(data: TrainingSet, y: Any, estimator_name: str) -> None:
    """Raise if y has several columns, and warn if the original `y` is a column vector."""
    if data.y.shape[1] > 1:
        raise ValueError(
            f"{estimator_name} learns one target, but y has {data.y.shape[1]} columns."
        )
    if not open_table(y, "y").is_vector:
        # scikit-learn's checks, and its users' warning filters, look for these words.
        message = "A column-vector y was passed when a 1d array was expected. It is read as one."
        warnings.warn(message, DataConversionWarning, stacklevel=3)


def set_fitted_attributes(estimator: Any, attributes: dict[str, Any]) -> None:
    """Replace all fitted attributes in one step, so that a failure leaves no partial model."""
    kept = {name: value for name, value in vars(estimator).items() if not name.endswith("_")}
    estimator.__dict__ = kept | attributes
