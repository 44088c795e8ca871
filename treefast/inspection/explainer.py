"""`TreeExplainer`, which has the interface of shap's class of that name."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import batched
from typing import Any, Literal

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from treefast._engine.predict.dispatch import average_values
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast.data import EncodedFeatures, count_rows
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.input_table import open_features
from treefast.ensemble.additive_model import AdditiveModel, TreeTerm, as_additive_model
from treefast.ensemble.boosting.offsets import read_offset
from treefast.inspection._tree_shap import add_hybrid_values
from treefast.inspection.nonlinear_shap import NonlinearOutput
from treefast.inspection.shap import (
    CompiledBatch,
    OutputLayout,
    compile_in_batches,
    list_outputs,
    unwrap_single,
)

HYBRID_BATCH_TREES = 8  # expanded at a time


class TreeExplainer:
    """Exact SHAP values and interaction values, with the interface of `shap.TreeExplainer`.

    The explainer keeps the model as it is now, and is not affected by a later `fit`.

    Parameters
    ----------
    model : fitted treefast tree, forest, bagging of trees or gradient booster, or a Pipeline
        A Pipeline must end in such a model, and its transformed columns are explained. The model's
        `n_jobs` sets the number of threads, which does not affect the result.
    data : any input that `predict` accepts, optional
        The background rows for interventional values. All of them are used.
    model_output : str, default="raw"
        "raw" explains the sum over the trees. A classifier also takes "probability" and
        "predict_proba", a boosted one "decision_function" and "log_loss", and a regressor
        "predict". An output that is not linear in the trees requires `data`.
    feature_perturbation : {"auto", "interventional", "tree_path_dependent"}, default="auto"
        "auto" is "interventional" if `data` is given.
    feature_names : list of str, optional
        Replaces the names of the explained columns.

    Attributes
    ----------
    expected_value : float, array, list of arrays or callable
        The output when no feature is known, without an offset. For "log_loss" it is a function of
        the label.

    Examples
    --------
    >>> from treefast import DecisionTreeRegressor, TreeExplainer
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> tree = DecisionTreeRegressor().fit(X, [0, 2, 10, 20])
    >>> explainer = TreeExplainer(tree, data=[[0, 0]])
    >>> float(explainer.expected_value), explainer.shap_values([[1, 1]]).tolist()
    (0.0, [[14.0, 6.0]])
    >>> explainer.shap_interaction_values([[1, 1]]).round(9).tolist()
    [[[10.0, 4.0], [4.0, 2.0]]]
    """

    def __init__(
        self,
        model: Any,
        data: Any = None,
        model_output: str = "raw",
        feature_perturbation: Literal["auto", "interventional", "tree_path_dependent"] = "auto",
        feature_names: Sequence[str] | None = None,
    ) -> None:
        self.model_output = model_output
        self.feature_perturbation = "tree_path_dependent" if data is None else "interventional"
        if feature_perturbation not in ("auto", self.feature_perturbation):
            raise ValueError(
                f'feature_perturbation must be "auto" or "{self.feature_perturbation}" when data '
                f"is {'None' if data is None else 'given'}, got {feature_perturbation!r}."
            )
        self._transformer, model = _split_pipeline(model)
        self._model = as_additive_model(model, "TreeExplainer")
        self._layout = OutputLayout(self._model)
        self._set_feature_names(feature_names)
        is_linear = _check_model_output(self._model, model_output, data is not None)
        if type(data).__module__.startswith("shap.maskers"):
            data = data.data
        self._background = None if data is None else deepcopy(self._encode(data))
        base_values = self._compile()
        self._nonlinear: NonlinearOutput | None = None
        if self._background is not None:
            base_values = self._compute_mean_scores(self._background)
            if not is_linear:
                self._nonlinear = NonlinearOutput(self._model, model_output, self._background)
                base_values = self._nonlinear.compute_expected_value(0)
                self._layout.outputs = list_outputs(self._model, len(base_values))
        self._base_values = self._layout.expand_scores(base_values, 1)
        self.expected_value: Any = self._select(self._base_values.copy())
        if model_output == "log_loss":
            self.expected_value = self._compute_expected_loss

    def __call__(
        self,
        X: Any,
        y: Any = None,
        interactions: bool = False,
        check_additivity: bool = True,
        approximate: bool = False,
        *,
        offset: Any = None,
    ) -> Any:
        """Return a `shap.Explanation`, or a list of them where `predict_proba` returns a list.

        This imports shap. With `interactions`, the values are those of `shap_interaction_values`.
        The other parameters are as in `shap_values`. `offset` is included in the base values.
        """
        warn_if_reordered(X, y=y, offset=offset)
        encoded = self._encode(X)
        values, base_values = self._explain(encoded, y, offset, interactions, approximate)
        base_values = np.broadcast_to(base_values, (len(values), values.shape[-1])).copy()
        results = self._layout.make_results(values, base_values, encoded)
        return unwrap_single(
            [each.to_shap()[0] if self._is_row(X) else each.to_shap() for each in results]
        )

    def shap_values(
        self,
        X: Any,
        y: Any = None,
        tree_limit: int | None = None,
        approximate: bool = False,
        check_additivity: bool = True,
        *,
        offset: Any = None,
    ) -> Any:
        """Return values of shape (n_samples, n_features) or (n_samples, n_features, n_outputs).

        Parameters
        ----------
        X : any input that `predict` accepts
            A one-dimensional array or Series is one row, and the result then has no axis of rows.
            The features are in the order of X's columns. One that the model lacks gets zeros.
        y : array, optional
            The labels, for `model_output="log_loss"`.
        tree_limit : None or -1
            Every tree is used.
        approximate : bool, default=False
            For a nonlinear `model_output`, rescale the raw score's values as shap does, instead of
            enumerating the coalitions. Linear outputs are always exact.
        check_additivity : bool
            Accepted for compatibility, and ignored.
        offset : float or array, optional
            A booster's offset, as in `predict`. It is not attributed to any feature.
        """
        _check_tree_limit(tree_limit)
        warn_if_reordered(X, y=y, offset=offset)
        values = self._explain(self._encode(X), y, offset, False, approximate)[0]
        return self._arrange_like(X, values)

    def shap_interaction_values(self, X: Any, y: Any = None, tree_limit: int | None = None) -> Any:
        """Return a symmetric matrix for each row and output, whose rows sum to the SHAP values.

        The shape is that of `shap_values`, with a second axis of features.
        """
        _check_tree_limit(tree_limit)
        return self._arrange_like(X, self._explain(self._encode(X), y, None, True, False)[0])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_batch": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile()

    def _set_feature_names(self, names: Iterable[Any] | None) -> None:
        if names is None and self._transformer is not None and self._model.schema.labels is None:
            try:
                names = self._transformer.get_feature_names_out()
            except AttributeError:  # A step does not name its columns.
                return
        if names is not None:
            self._layout.names = list(map(str, names))
        if len(self._layout.names) != self._model.schema.n_features:
            raise ValueError(
                f"len(feature_names)={len(self._layout.names)} must equal the model's "
                f"n_features_in_={self._model.schema.n_features}."
            )

    def _compile(self) -> np.ndarray:
        """Keep the compiled trees if they fit one batch. Return the path-dependent base values."""
        self._batch: CompiledBatch | None = None
        self._supports_masks = True
        for batch in self._iter_batches():
            self._supports_masks &= batch.explainer.supports_masks
        self._batch = batch if batch.is_first else None
        return batch.base_values.copy()

    def _iter_batches(self) -> Iterable[CompiledBatch]:
        if self._batch is not None:
            return [self._batch]
        return compile_in_batches(self._model, self._layout, "TreeExplainer")

    def _iter_terms(self) -> Iterable[TreeTerm]:
        for tree, values, first_score in self._model.iter_terms():
            yield TreeTerm(tree, np.array(values[:, self._layout.computed], order="C"), first_score)

    def _is_row(self, X: Any) -> bool:
        """A text vectorizer, which has no `n_features_in_`, takes a vector of documents."""
        takes_rows = self._transformer is None or hasattr(self._transformer[0], "n_features_in_")
        return getattr(X, "ndim", None) == 1 and takes_rows

    def _convert_row(self, X: Any) -> Any:
        if not self._is_row(X):
            return X
        return X.to_frame().T.infer_objects() if hasattr(X, "to_frame") else X[None]

    def _arrange_like(self, X: Any, values: np.ndarray) -> Any:
        """shap's plots label an array with the columns of X, so it must have their order."""
        rows = self._convert_row(X)
        if self._transformer is None and hasattr(rows, "columns"):
            table = open_features(rows)
            positions = self._model.schema.locate_columns(table, "the model")
            for axis in () if isinstance(positions, range) else range(1, values.ndim - 1):
                shape = (*values.shape[:axis], table.n_columns, *values.shape[axis + 1 :])
                arranged = np.zeros(shape)
                arranged.swapaxes(0, axis)[positions] = values.swapaxes(0, axis)
                values = arranged
        return self._select(values[0] if self._is_row(X) else values)

    def _encode(self, X: Any) -> EncodedFeatures:
        X = self._convert_row(X)
        if self._transformer is not None:
            X = self._transformer.transform(X)
        return self._model.schema.encode(X, type(self._model.model).__name__)

    def _select(self, values: np.ndarray) -> Any:
        # `[()]` converts an array without dimensions to a scalar.
        return unwrap_single([values[..., scores][()] for scores, _ in self._layout.outputs])

    def _compute_mean_scores(self, X: EncodedFeatures) -> np.ndarray:
        sums = self._layout.baseline.copy()
        for tree, values, first in self._iter_terms():
            predictor = TreePredictor(tree, values[:, None])
            scores = average_values((predictor,), X, self._model.model.n_jobs)[:, 0]
            sums[first : first + values.shape[1]] += scores.mean(axis=0)
        return sums

    def _compute_expected_loss(self, label: Any) -> float:
        assert self._nonlinear is not None
        return self._nonlinear.compute_expected_value(self._nonlinear.read_labels(label, 1)[0])[0]

    def _explain(
        self, X: EncodedFeatures, y: Any, offset: Any, interactions: bool, approximate: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the values, and base values that broadcast to (n_rows, n_outputs)."""
        if self._nonlinear is None:
            values = self._layout.expand_scores(self._explain_scores(X, interactions), 0)
            if offset is None:
                return values, self._base_values
            return values, self._base_values + self._read_offset(offset, len(values))
        if interactions:
            raise ValueError(
                f'Interaction values require a linear model_output, such as "raw", got '
                f"{self.model_output!r}."
            )
        if offset is None and self._model.requires_offset:
            raise ValueError(
                f"model_output={self.model_output!r} depends on the offset that the model was "
                "fitted with, but got offset=None. Pass each row's offset, or offset=0."
            )
        offsets = self._read_offset(0 if offset is None else offset, count_rows(X))
        labels = self._nonlinear.read_labels(y, len(offsets))
        if approximate:
            return self._nonlinear.compute_rescaled_values(X, offsets, labels, self._explain_scores)
        return self._nonlinear.compute_exact_values(X, offsets, labels)

    def _read_offset(self, offset: Any, n_rows: int) -> np.ndarray:
        if not hasattr(self._model.model, "requires_offset_"):
            raise ValueError(f"offset must be None for a {type(self._model.model).__name__}.")
        return read_offset(offset, (n_rows, len(self._model.baseline)), self._model.link)

    def _explain_scores(
        self, X: EncodedFeatures, interactions: bool = False, pair_weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the values of the sums over the trees."""
        values = self._layout.allocate_values(X, interactions)
        background, n_jobs = self._background, self._model.model.n_jobs
        if background is None:
            for batch in self._iter_batches():
                batch.explainer.add_shap_values(values, X, n_jobs, interactions)
            return values
        if self._supports_masks and not interactions:
            for batch in self._iter_batches():
                batch.explainer.add_interventional_values(
                    values, X, background, n_jobs, pair_weights
                )
        else:
            for terms in batched(self._iter_terms(), HYBRID_BATCH_TREES, strict=False):
                add_hybrid_values(values, terms, X, background, n_jobs, pair_weights)
        values /= count_rows(background)
        return values


def _split_pipeline(model: Any) -> tuple[Pipeline | None, Any]:
    """Return a copy of the transformers, if there are any, and the final estimator."""
    steps = []
    while isinstance(model, Pipeline):
        *transformers, (_, model) = model.steps
        steps += [step for _, step in transformers]
    named_steps = [(f"step{index}", step) for index, step in enumerate(deepcopy(steps))]
    return Pipeline(named_steps) if steps else None, model


def _check_model_output(model: AdditiveModel, model_output: str, has_background: bool) -> bool:
    """Return whether `model_output` is linear in the trees' values."""
    is_identity = model.link == "identity"
    is_linear = {"raw": True}
    if model.classes is not None:
        is_linear |= {"probability": is_identity, "predict_proba": is_identity}
        is_linear |= {} if is_identity else {"decision_function": True, "log_loss": False}
    elif is_regressor(model.model):
        is_linear["predict"] = is_identity
    if model_output not in is_linear:
        raise ValueError(
            f"model_output must be one of {list(is_linear)} for this "
            f"{type(model.model).__name__}, got {model_output!r}."
        )
    if not (is_linear[model_output] or has_background):
        raise ValueError(f"model_output={model_output!r} requires background rows, got data=None.")
    return is_linear[model_output]


def _check_tree_limit(tree_limit: int | None) -> None:
    if tree_limit not in (None, -1):
        raise ValueError(f"tree_limit must be None or -1, got {tree_limit!r}.")
