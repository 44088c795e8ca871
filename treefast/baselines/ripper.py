"""RIPPER, after Cohen's "Fast Effective Rule Induction" (1995)."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from treefast._param_validation import (
    CLASS_WEIGHT,
    RANDOM_STATE,
    Constraint,
    generate_init,
    integer,
    number,
)
from treefast._snapshot import take_snapshot
from treefast.baselines.base import ProbabilisticBaseline
from treefast.baselines.covering import SequentialCovering
from treefast.baselines.encoding import drop_zero_weight_rows
from treefast.baselines.observed_categories import drop_unobserved_categories
from treefast.baselines.ranks import RankedFeatures
from treefast.data import EncodedFeatures, Schema
from treefast.data.training_set import TrainingSet
from treefast.data.weights import rescale_to_counts
from treefast.inspection.decision_list import (
    DecisionList,
    DecisionListModel,
    RuleCondition,
    apply_rules,
)


@generate_init(kw_only=True)
class RipperClassifier(DecisionListModel, ProbabilisticBaseline):
    """An ordered list of if-then rules, learned for one class after another, rarest first.

    Each rule is grown by FOIL gain and pruned on held-out rows. Minimum description length
    determines how many rules are kept. `treefast.extract_rules` prints them.

    Parameters
    ----------
    n_optimizations : int, default=2
        Passes over each class's rules, in which each may be revised or replaced.
    prune_fraction : float in [0, 1), default=1/3
        The fraction of the rows that is held out to prune a rule. With 0, no rule is pruned.
    min_weight : float, default=2.0
        The minimum weight of its own class that a rule must cover while it grows. Weights are
        treated as row counts. If their mean is below 1, they are rescaled to a mean of 1.
    class_weight : dict or "balanced", optional
    categorical_features : "from_dtype", None, or names, indices or a mask, default="from_dtype"
    random_state : int or RandomState, optional
        Controls which rows are held out.

    Attributes
    ----------
    decision_list_ : DecisionList
        The rules as arrays.
    classes_ : array

    Examples
    --------
    >>> from treefast import extract_rules
    >>> X = [[sky, wind] for sky in ("sun", "rain", "fog") for wind in (0, 10, 20, 30)] * 9
    >>> y = ["sail" if sky == "sun" and wind > 10 else "stay" for sky, wind in X]
    >>> model = RipperClassifier(random_state=0).fit(X, y)
    >>> print(extract_rules(model, feature_names=["sky", "wind"]).to_text(show_missing=False))
    0: if sky = sun and wind > 15 then sail  [support 16.7%, confidence 100.0%]
    1: if true then stay  [support 83.3%, confidence 100.0%]
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_optimizations": integer(0),
        "prune_fraction": number(0, 1, open_ends=")"),
        "min_weight": number(0),
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
    }

    n_optimizations: int = 2
    prune_fraction: float = 1 / 3
    min_weight: float = 2.0
    class_weight: Any = None
    categorical_features: Any = "from_dtype"
    random_state: Any = None

    def _learn(self, data: TrainingSet) -> dict[str, Any]:
        X, y, weights = drop_zero_weight_rows(data)
        weights = rescale_to_counts(weights)
        if weights is None:
            weights = np.ones(len(y))
        # Ordered features keep unobserved categories, since thresholds apply to them too.
        schema, X = drop_unobserved_categories(data.schema, X, "category")
        features = RankedFeatures(X, schema.features)
        seed = int(check_random_state(self.random_state).randint(2**32, dtype=np.uint32))
        covering = SequentialCovering(
            features,
            weights,
            self.prune_fraction,
            float(self.min_weight),
            self.n_optimizations,
            seed,
        )
        totals = np.bincount(y, weights)
        rarest_first = [code for code in totals.argsort(kind="stable") if totals[code]]
        rules = [
            list(map(features.to_value_condition, conditions))
            for code in rarest_first[:-1]
            for conditions in covering.learn_class(y == code)
        ]
        decision_list = _build_decision_list(rules, schema, X, y, weights, data.n_classes)
        return {"schema_": schema, "decision_list_": decision_list}

    def apply(self, X: Any) -> np.ndarray:
        """Return the index of the first rule that covers each row."""
        self = take_snapshot(self)
        X = self._encode(X)
        return self.decision_list_.apply(X, self.schema_)

    def _compute_probabilities(self, X: EncodedFeatures) -> np.ndarray:
        rules = self.decision_list_
        return rules.probabilities.take(rules.apply(X, self.schema_), axis=0)


def _build_decision_list(
    rules: list[list[RuleCondition]],
    schema: Schema,
    X: EncodedFeatures,
    y: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
) -> DecisionList:
    """Sum the class weights under each rule. The last rule that fires becomes the default rule."""
    rule_indices = apply_rules([*rules, []], X, schema)
    n_rows = np.bincount(rule_indices)
    used = np.flatnonzero(n_rows)
    class_weights = np.bincount(rule_indices * n_classes + y, weights, len(n_rows) * n_classes)
    rules = [*(rules[index] for index in used[:-1]), []]
    conditions = [condition for rule in rules for condition in rule]
    columns, operators, values = np.reshape(conditions, (-1, 3)).T
    return DecisionList(
        np.array(list(map(len, rules)), np.int64),
        columns.astype(np.int64),
        operators.astype(np.int64),
        values.astype(np.float64),
        class_weights.reshape(-1, n_classes)[used],
        n_rows[used].astype(np.int64),
    )
