"""The base class of every fitted booster: prediction from its `stages_`."""

import copy
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin, MetadataRequest
from sklearn.utils.validation import check_is_fitted

from treefast._engine.support.thread_pool import ThreadPool
from treefast._snapshot import take_snapshot
from treefast._versions import VersionedEstimator
from treefast.data import EncodedFeatures, Schema
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.feature_matrix import MAX_ROWS
from treefast.data.partitioned.prediction import accept_dask
from treefast.data.partitioned.reading import PartitionedFeatures
from treefast.data.partitioned.sources import FitArguments
from treefast.ensemble.boosting.datasets import BoostingDataset, FitInput
from treefast.ensemble.boosting.losses import Loss
from treefast.ensemble.boosting.offsets import read_offset
from treefast.ensemble.boosting.stages import Stages
from treefast.ensemble.callbacks import CallbackMixin
from treefast.tree import DecisionTreeRegressor
from treefast.tree.parameter_resolution import resolve_max_features

VALIDATION_PARAMETERS = "X_val", "y_val", "sample_weight_val", "offset_val"
ROUTED_METHODS = [
    "fit",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score",
]


def get_callback_metadata(training: FitArguments, validation: FitArguments) -> dict[str, Any]:
    """Return the arguments of `fit` that a callback can request, by name."""
    metadata = dict(zip(VALIDATION_PARAMETERS, validation, strict=True))
    return metadata | {"sample_weight": training.sample_weight, "offset": training.offset}


class BoostedModel(CallbackMixin, AutoRequestMixin, VersionedEstimator):
    """Subclasses implement `fit`, which sets the attributes that are annotated here."""

    _tree_parameter_names: ClassVar[tuple[str, ...]] = "max_depth", "max_leaf_nodes"
    _max_rows: ClassVar[int] = MAX_ROWS
    _supports_multiple_targets: ClassVar[bool] = False
    # (X, its raw predictions), set only in the result of `_copy_for_scoring`.
    _precomputed: tuple[Any, np.ndarray] | None = None
    stages_: Stages
    schema_: Schema
    requires_offset_: bool
    # The tree parameters of each `fit` call that added rounds, with its "first_round".
    tree_parameters_: list[dict[str, Any]]

    def _get_quantile(self) -> Any:
        """Return the quantile parameter of a quantile or Huber loss."""
        return None

    def _create_dataset(
        self, source: FitInput, is_validation: np.ndarray | None, loss: Loss, pool: ThreadPool
    ) -> BoostingDataset:
        """Return `source` with this model's raw predictions, from which boosting continues."""
        values = self._predict_baseline(source.X, source.row_indexes, source.data.X)
        if source.offset is not None:
            values += source.offset
        X = source.data.X
        batches = X.iterate_batches() if isinstance(X, PartitionedFeatures) else [(slice(None), X)]
        for rows, batch in batches if self.stages_.trees else ():
            self.stages_.add_predictions(values[rows], batch, self.n_jobs)
        values = np.ascontiguousarray(values.T)
        return BoostingDataset(source, is_validation, loss.kind, values, pool)

    def _copy_for_scoring(self, stages: Stages, X: Any, raw_predictions: np.ndarray) -> Self:
        """Return a model of `stages` that reuses `raw_predictions` when it predicts this `X`."""
        model = copy.copy(self)
        model.stages_, model._precomputed = stages, (X, raw_predictions)
        return model

    def _get_snapshot(self) -> Self:
        """Return a snapshot that a concurrent refit cannot change, or raise NotFittedError."""
        snapshot = take_snapshot(self)
        if "stages_" not in snapshot.__dict__:
            check_is_fitted(snapshot, "stages_")
        return snapshot

    def _encode(self, X: Any) -> EncodedFeatures:
        return self.schema_.encode(X, type(self).__name__, n_jobs=self.n_jobs)

    def _predict_baseline(
        self, X: Any, rows: np.ndarray | None, encoded: EncodedFeatures
    ) -> np.ndarray:
        """Return the raw predictions before round one. `encoded` holds these `rows` of `X`."""
        return self.stages_.predict_baseline(encoded)

    def _start_prediction(self, X: Any, offset: Any) -> tuple[np.ndarray, EncodedFeatures]:
        """Return the raw predictions before round one, including `offset`, and the encoded X."""
        encoded = self._encode(X)
        values = self._predict_baseline(X, None, encoded)
        if offset is not None:
            warn_if_reordered(X, offset=offset)
            values += read_offset(offset, values.shape, self.stages_.link)
        elif self.requires_offset_:
            raise ValueError(
                f"This {type(self).__name__} was fitted with an offset, but got offset=None. Pass "
                "each row's offset, or offset=0 to add nothing. Cross-validation passes it to "
                "`score` through metadata routing, but cannot pass it to a named scorer."
            )
        return values, encoded

    def _raw_predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Return the raw predictions, with shape (n_rows, n_outputs)."""
        if self._precomputed is not None and X is self._precomputed[0]:
            return self._precomputed[1].copy()
        values, encoded = self._start_prediction(X, offset)
        return self.stages_.add_predictions(values, encoded, self.n_jobs)

    def _staged_raw_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        values, encoded = self._start_prediction(X, offset)
        return self.stages_.iterate_staged_predictions(values, encoded, self.n_jobs)

    def _convert_raw_predictions(self, raw_predictions: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @accept_dask
    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the predicted value, or the most probable class. The first class wins a tie.

        `offset` is added to the raw scores. It is required if `fit` received one; 0 adds nothing.
        """
        model = self._get_snapshot()
        return model._convert_raw_predictions(model._raw_predict(X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `predict` would return after each round."""
        model = self._get_snapshot()
        return map(model._convert_raw_predictions, model._staged_raw_predict(X, offset))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's fraction of the total split gain, averaged over the targets."""
        model = self._get_snapshot()
        return model.stages_.compute_feature_importances(model.n_outputs_)

    @property
    def estimators_(self) -> np.ndarray:
        """Read-only trees, (n_rounds, n_outputs). Their values exclude the learning rate."""
        model = self._get_snapshot()
        members = model.stages_.cache.get(type(self))
        if members is None:
            members = model.stages_.cache[type(self)] = model._make_members()
        return members

    def _make_members(self) -> np.ndarray:
        names = ["schema_", "n_features_in_", "feature_names_in_", "is_categorical_"]
        fitted = {name: vars(self)[name] for name in names if name in vars(self)}
        history = {entry["first_round"]: entry for entry in self.tree_parameters_}
        entry, n_outputs = history[0], self.stages_.n_outputs
        members = np.empty(len(self.stages_.trees), object)
        for index, tree in enumerate(self.stages_.trees):
            entry = history.get(index // n_outputs, entry)
            parameters = {name: entry[name] for name in self._tree_parameter_names}
            member = members[index] = DecisionTreeRegressor(**parameters)
            max_features = resolve_max_features(member.max_features, self.n_features_in_)
            member.__dict__.update(fitted, n_outputs_=1, tree_=tree, max_features_=max_features)
        members.flags.writeable = False
        return members.reshape(-1, n_outputs)

    def _get_own_routing(self) -> MetadataRequest:
        """Under auto-requests, every method requests `offset`, and `fit` the validation set."""
        requests = super()._get_own_routing()
        requests.fit.add_auto_request(*VALIDATION_PARAMETERS)
        for method in filter(lambda name: hasattr(self, name), ROUTED_METHODS):
            getattr(requests, method).add_auto_request("offset")
        return requests

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._supports_multiple_targets
        return tags
