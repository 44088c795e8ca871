"""Exact Shapley values of a model's predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator

from treefast._snapshot import TreeSnapshot
from treefast.data import EncodedFeatures, Feature, Schema, count_rows
from treefast.data.schema import name_features
from treefast.ensemble.additive_model import AdditiveModel, as_additive_model
from treefast.exceptions import make_unsupported_error
from treefast.inspection._tree_shap import ShapExplainer
from treefast.inspection._tree_shap_compiler import CompiledTree
from treefast.inspection.decision_list import read_float_column

# Trees are compiled in batches of this size. A model that needs only one batch is cached.
BATCH_BYTES = 1 << 28


@dataclass(eq=False, slots=True)
class ShapValues:
    """The contribution of each feature to each prediction, in the shapes that shap uses.

    Attributes
    ----------
    values : array of shape (n_samples, n_features) or (n_samples, n_features, n_scores)
    base_values : array of shape (n_samples,) or (n_samples, n_scores)
        The prediction when no feature is known. It is the same in every row, except where several
        quantiles were reordered.
    data : array of shape (n_samples, n_features)
        X as floats: category codes, times in seconds, and NaN for missing values.
    feature_names : list of str
    output_names : list of str or None
        The class labels, if there is one score per class.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier, shap_values
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> result = shap_values(tree, [[1]])
    >>> result.output_names, result.values.tolist()
    (['no', 'yes'], [[[-0.5, 0.5]]])
    """

    values: np.ndarray
    base_values: np.ndarray
    data: np.ndarray
    feature_names: list[str]
    output_names: list[str] | None
    _schema: Schema = field(repr=False)

    def to_shap(self) -> Any:
        """Return a `shap.Explanation` for shap's plots, which then show categories and times."""
        data, display_data = _prepare_plot_data(self.data, self._schema)
        return import_module("shap").Explanation(
            self.values,
            self.base_values,
            data,
            display_data=display_data,
            feature_names=self.feature_names,
            output_names=self.output_names,
        )


def shap_values(model: Any, X: Any) -> ShapValues | list[ShapValues]:
    """Attribute each row's prediction to its features, by exact path-dependent TreeSHAP.

    A row's values and its base value add up to `predict`, to `predict_proba`, or to a booster's raw
    score. Where a surrogate split routes a row, the contribution goes to the missing feature.
    An offset is not included. Each of several quantiles is explained by the raw score that sorting
    puts in its column.

    Parameters
    ----------
    model : fitted treefast tree, forest, bagging of trees or gradient booster
        Its `n_jobs` sets the number of threads, which does not affect the result.
    X : array, list of rows, or pandas, polars or Arrow table
        Any input that `predict` accepts.

    Returns
    -------
    ShapValues
        Or a list with one for each output, where `predict_proba` returns a list.

    Raises
    ------
    ValueError
        For oblique splits, AdaBoost, and models that contain another library's estimators.

    Examples
    --------
    >>> from treefast import DecisionTreeRegressor, shap_values
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> tree = DecisionTreeRegressor().fit(X, [0, 2, 10, 12])
    >>> result = shap_values(tree, [[1, 0]])
    >>> result.base_values.tolist(), result.values.round(9).tolist()
    ([6.0], [[5.0, -1.0]])
    """
    cached = _get_cached(model)
    if cached is None:
        return _compile_and_explain(model, X)
    layout = cached.layout
    encoded = layout.schema.encode(X, type(model).__name__)
    values = layout.allocate_values(encoded)
    cached.explainer.add_shap_values(values, encoded, model.n_jobs)
    return _make_sorted_results(layout, values, cached.base_values, encoded)


class OutputLayout:
    """Selects the scores to compute, and converts the kernel's output to `ShapValues`."""

    def __init__(self, additive_model: AdditiveModel) -> None:
        self.schema, self.divisor = additive_model.schema, additive_model.divisor
        self.names = name_features(self.schema.n_features, self.schema.labels)
        width = additive_model.score_shape[1]
        # With two classes, only the second probability is computed; the first is its complement.
        self.is_binary = additive_model.link == "identity" and width == 2
        self.is_sorted = additive_model.link == "sorted"
        self.computed = slice(1, None, 2) if self.is_binary else slice(None)
        self.baseline = additive_model.baseline[self.computed]
        self.outputs = list_outputs(additive_model, width)

    def allocate_values(self, encoded: EncodedFeatures, interactions: bool = False) -> np.ndarray:
        feature_axes = (self.schema.n_features,) * (1 + interactions)
        return np.zeros((count_rows(encoded), *feature_axes, len(self.baseline)))

    def expand_scores(self, sums: np.ndarray, pair_sum: float) -> np.ndarray:
        """Convert sums over the trees to all the model's scores. `sums` is overwritten.

        `pair_sum` is the total over two classes: 1 for probabilities, and 0 for SHAP values.
        """
        if self.divisor > 1:
            sums /= self.divisor
        if not self.is_binary:
            return sums
        pairs = sums.repeat(2, axis=-1)
        np.subtract(pair_sum, sums, out=pairs[..., ::2])
        return pairs

    def make_results(
        self, values: np.ndarray, base_values: np.ndarray, encoded: EncodedFeatures
    ) -> list[ShapValues]:
        """The first axis of `values` and `base_values` is the rows, and the last is the scores."""
        data = _to_float_array(encoded, self.schema)
        return [
            ShapValues(
                values[..., scores],
                base_values[:, scores],
                data,
                self.names.copy(),
                labels and labels.copy(),
                self.schema,
            )
            for scores, labels in self.outputs
        ]


def list_outputs(model: AdditiveModel, width: int) -> list[tuple[int | slice, list[str] | None]]:
    """Return the score indices and the output names of each result.

    `width` is the number of columns of each of a classifier's outputs.
    """
    if model.classes is None:
        return [(0 if model.has_scalar_score else slice(None), None)]
    if width == 1 and model.link != "identity":
        return [(0, None)]
    return [
        (slice(output * width, output * width + len(classes)), list(map(str, classes)))
        for output, classes in enumerate(model.classes)
    ]


def unwrap_single(results: list[Any]) -> Any:
    return results if len(results) > 1 else results[0]


def _make_sorted_results(
    layout: OutputLayout, values: np.ndarray, base_values: np.ndarray, encoded: EncodedFeatures
) -> ShapValues | list[ShapValues]:
    """Convert the kernel's output, and order quantiles as `predict` does."""
    values = layout.expand_scores(values, 0)
    base_values = layout.expand_scores(base_values[None].repeat(len(values), axis=0), 1)
    if layout.is_sorted:
        order = (base_values + values.sum(axis=1)).argsort(axis=1, kind="stable")
        values = np.take_along_axis(values, order[:, None], axis=2)
        base_values = np.take_along_axis(base_values, order, axis=1)
    return unwrap_single(layout.make_results(values, base_values, encoded))


class _CachedExplainer(NamedTuple):
    """A cache entry. `source` is a booster's `stages_`, or a snapshot of another model's trees."""

    source: Any
    is_hard_voting: bool
    layout: OutputLayout
    explainer: ShapExplainer
    base_values: np.ndarray


_cache: WeakKeyDictionary[Any, _CachedExplainer] = WeakKeyDictionary()


def _get_estimators(model: Any) -> list[Any]:
    return getattr(model, "estimators_", [model])


def _is_hard_voting(model: Any) -> bool:
    return getattr(model, "_is_hard_voting", False)


def _get_cached(model: Any) -> _CachedExplainer | None:
    cached = _cache.get(model) if isinstance(model, BaseEstimator) else None
    if cached is None or cached.is_hard_voting != _is_hard_voting(model):
        return None
    if isinstance(cached.source, TreeSnapshot):
        return cached if cached.source.matches(_get_estimators(model)) else None
    return cached if cached.source is model.stages_ else None


def _compile_and_explain(model: Any, X: Any) -> ShapValues | list[ShapValues]:
    additive_model = as_additive_model(model, "shap_values")
    layout = OutputLayout(additive_model)
    source = model.stages_ if hasattr(model, "stages_") else TreeSnapshot(_get_estimators(model))
    encoded = layout.schema.encode(X, type(model).__name__)
    values = layout.allocate_values(encoded)
    _cache.pop(model, None)
    for batch in compile_in_batches(additive_model, layout, "shap_values"):
        batch.explainer.add_shap_values(values, encoded, model.n_jobs)
    if batch.is_first:
        _cache[model] = _CachedExplainer(
            source, _is_hard_voting(model), layout, batch.explainer, batch.base_values
        )
    return _make_sorted_results(layout, values, batch.base_values, encoded)


class CompiledBatch(NamedTuple):
    """`base_values` is the baseline plus the mean scores of this and all earlier batches."""

    explainer: ShapExplainer
    base_values: np.ndarray
    is_first: bool


def compile_in_batches(
    additive_model: AdditiveModel, layout: OutputLayout, function_name: str
) -> Iterator[CompiledBatch]:
    """Yield at least one batch. `function_name` is used in error messages."""
    trees: list[CompiledTree] = []
    base_values, n_bytes, is_first = layout.baseline.copy(), 0, True
    shape = layout.schema.n_features, len(base_values)
    for tree, values, first_score in additive_model.iter_terms():
        if len(tree.terms):
            raise make_unsupported_error(
                additive_model.model,
                function_name,
                "TreeSHAP cannot attribute an oblique split to one feature",
            )
        if n_bytes > BATCH_BYTES:
            yield CompiledBatch(ShapExplainer(trees, *shape), base_values.copy(), is_first)
            trees, n_bytes, is_first = [], 0, False
        compiled = CompiledTree(tree, values[:, layout.computed], first_score)
        trees.append(compiled)
        base_values[first_score : first_score + compiled.n_scores] += compiled.base_values
        n_bytes += compiled.nbytes
    yield CompiledBatch(ShapExplainer(trees, *shape), base_values, is_first)


def _to_float_array(encoded: EncodedFeatures, schema: Schema) -> np.ndarray:
    if isinstance(encoded, np.ndarray):
        return np.where(schema.is_categorical & (encoded < 0), np.nan, encoded.astype(np.float64))
    columns = [read_float_column(encoded, *each) for each in enumerate(schema.features)]
    for column, feature in zip(columns, schema.features, strict=True):
        if feature.origin and not feature.is_categorical:
            column += feature.origin
    return np.array(columns).T


@dataclass(frozen=True, slots=True)
class _DisplayTime:
    """A number that prints as a time. With a str, shap would draw a tick for each value."""

    seconds: float
    feature: Feature

    def __float__(self) -> float:
        return self.seconds

    def __repr__(self) -> str:
        text = self.feature.format_threshold(self.seconds - self.feature.origin, 6)
        return text.removesuffix("T00:00:00")


def _prepare_plot_data(data: np.ndarray, schema: Schema) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the `data` and `display_data` of an Explanation."""
    if all(feature.kind in ("number", "boolean") for feature in schema.features):
        return data, None
    data, display_data = data.copy(), data.astype(object)
    for index, feature in enumerate(schema.features):
        column = data[:, index]
        if feature.is_categorical:
            # shap draws each category's tick at its code, and a tick at NaN leaves the plot empty.
            column[np.isnan(column)] = len(feature.levels)
            names = np.array([*map(str, feature.levels), "missing"], object)
            display_data[:, index] = names[column.astype(np.intp)]
        elif feature.kind in ("datetime", "duration"):
            display_data[:, index] = [_DisplayTime(each, feature) for each in column.tolist()]
    return data, display_data
