"""The base class of bagging and AdaBoost, whose members are clones of `estimator`."""

from typing import Any, ClassVar

from sklearn.base import ClassifierMixin, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags

from treefast._param_validation import Constraint, ParameterError, check_parameters
from treefast.data import Schema
from treefast.data.indexing import match_columns
from treefast.data.training_set import TrainingSet, read_training_set
from treefast.ensemble.base import BaseEnsemble
from treefast.ensemble.foreign import read_external_training_set
from treefast.ensemble.tree_trainer import is_builtin_tree
from treefast.tree.cart import BaseCart

ESTIMATOR = Constraint(
    "an estimator with fit and predict",
    lambda value: (
        not isinstance(value, type) and all(hasattr(value, n) for n in ("fit", "predict"))
    ),
)


class MetaEnsemble(BaseEnsemble):
    """treefast's trees receive the encoded X, and external estimators the original X."""

    _verb: ClassVar[str]

    @property
    def _template(self) -> Any:
        """`estimator`, or the default tree if it is None."""
        raise NotImplementedError

    def _make_prototype(self) -> Any:
        prototype, features = clone(self._template), self.categorical_features
        is_other_kind = is_regressor if isinstance(self, ClassifierMixin) else is_classifier
        if hasattr(prototype, "__sklearn_tags__") and is_other_kind(prototype):
            raise ParameterError(
                f"{type(self).__name__} cannot {self._verb} a {type(prototype).__name__}."
            )
        if is_builtin_tree(prototype):
            check_parameters(prototype, prototype._constraints)
            if isinstance(prototype, BaseCart):
                prototype.category_penalty *= self.category_penalty
        if isinstance(features, str) and features == "from_dtype":
            return prototype
        if not is_builtin_tree(prototype):
            raise ParameterError(
                f"categorical_features={features!r} requires a treefast tree as estimator, "
                f"got {type(prototype).__name__}."
            )
        return prototype.set_params(categorical_features=features)

    def _get_extra_params(self, prototype: Any) -> dict[str, Any]:
        """ID3 and C4.5 have no `category_penalty` parameter, so they take the ensemble's."""
        if isinstance(prototype, BaseCart):
            return {}
        return {"category_penalty": self.category_penalty}

    def _read_training_set(
        self, X: Any, y: Any, sample_weight: Any, schema: Schema | None
    ) -> TrainingSet:
        prototype = self._make_prototype() if schema is None else self.estimator_
        is_classification = isinstance(self, ClassifierMixin)
        if not is_builtin_tree(prototype):
            return read_external_training_set(X, y, sample_weight, is_classification, schema)
        return read_training_set(
            X,
            y,
            sample_weight,
            is_classification=is_classification,
            categorical_features=prototype.categorical_features,
            declared_order=prototype._keeps_declared_order,
            schema=schema,
        )

    def _encode_features(self, X: Any) -> Any:
        if "estimators_" not in self.__dict__ or is_builtin_tree(self.estimator_):
            return super()._encode_features(X)
        return match_columns(X, self.schema_, type(self).__name__)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self._template, "__sklearn_tags__"):
            inner = get_tags(self._template)
            tags.input_tags.allow_nan = inner.input_tags.allow_nan
            tags.input_tags.sparse = inner.input_tags.sparse
            tags.target_tags.multi_output &= inner.target_tags.multi_output
        return tags
