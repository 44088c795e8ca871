"""Writes a node's split conditions as SQL."""

import numpy as np

from treefast._tree import Tree
from treefast.ensemble.additive_model import AdditiveModel
from treefast.export.input_encoding import EncodedConditions, plan_encoding
from treefast.export.sql.query import MAX_ARGUMENTS, QueryBuilder
from treefast.tree.conditions import Condition

# The midpoint of two close float32 values leaves the low bits of a float64 zero. Printed, they have
# at most 9 digits, and their midpoint a few more.
FLOAT32_MIDPOINT_ZERO_BITS = 20
MAX_MIDPOINT_DIGITS = 11


class SplitWriter:
    """Writes split conditions, and adds the columns that they use to the query."""

    def __init__(self, query: QueryBuilder, model: AdditiveModel) -> None:
        schema = model.schema
        self._query, self._dialect = query, query.dialect
        self._features, self._conditions = schema.features, EncodedConditions(schema)
        self._variables: dict[int, str] = {}
        self._is_decimal = _find_decimal_features(model)

    def write_predicates(self, tree: Tree, node: int) -> list[str]:
        """Return for each child a predicate that is true for exactly the rows that go to it."""
        conditions = self._conditions.get_node_conditions(tree, node)
        variable = self._get_variable(tree.feature[node])
        surrogates = [
            (
                self._get_variable(each["feature"]),
                self._conditions.get_surrogate_conditions(tree, each),
            )
            for each in (tree.surrogates_of(node) if tree.missing == "surrogate" else ())
        ]
        predicates = []
        for child, condition in enumerate(conditions):
            if not (surrogates or condition.takes_missing):
                predicates.append(self._write_predicate(variable, condition))
                continue
            alternatives = [
                self._write_routing(*each, child) for each in [(variable, conditions), *surrogates]
            ]
            predicates.append(_coalesce(alternatives + ["TRUE"] * condition.takes_missing))
        return predicates

    def write_fractions(self, tree: Tree, node: int) -> list[str]:
        """Return for each child the fraction of a row that fractional routing sends to it."""
        conditions = self._conditions.get_node_conditions(tree, node)
        variable, weights = self._get_variable(tree.feature[node]), tree.weighted_n_node_samples
        is_known = f"{variable} IS NOT NULL"
        if not _covers_all(conditions):
            is_known = self._write_in_any(variable, conditions)
            if len(conditions) > 2:
                is_known = self._query.define("known", is_known)
        fractions = weights[tree.first_child[node] :][: len(conditions)] / weights[node]
        return [
            f"CASE WHEN {self._write_predicate(variable, condition)} THEN 1 WHEN {is_known} THEN 0 "
            f"ELSE {self._dialect.format_float(fraction)} END"
            for condition, fraction in zip(conditions, fractions.tolist(), strict=True)
        ]

    def _get_variable(self, index: int) -> str:
        if index not in self._variables:
            feature = self._features[index]
            column = self._query.qualify_column(feature.name)
            if self._is_decimal[index]:
                column = self._dialect.read_as_printed(column)
            variable = self._dialect.encode_column(column, plan_encoding(feature))
            self._variables[index] = self._query.define_input("x", variable)
        return self._variables[index]

    def _write_predicate(self, variable: str, condition: Condition) -> str:
        """The predicate is NULL for a missing value."""
        if condition.levels is not None:
            predicate = self._write_in_any(variable, [condition])
            return f"NOT {predicate}" if condition.excludes else predicate
        if condition.at_most is not None:
            return self._dialect.format_less_equal(variable, condition.at_most)
        assert condition.above is not None
        return f"NOT {self._dialect.format_less_equal(variable, condition.above)}"

    def _write_routing(self, variable: str, conditions: list[Condition], child: int) -> str:
        """Return whether a row goes to `child`; NULL for a missing value or an unknown category."""
        predicate = self._write_predicate(variable, conditions[child])
        if _covers_all(conditions):
            return predicate
        others = self._write_in_any(variable, conditions[:child] + conditions[child + 1 :])
        return f"CASE WHEN {predicate} THEN TRUE WHEN {others} THEN FALSE END"

    def _write_in_any(self, variable: str, conditions: list[Condition]) -> str:
        codes = [code for condition in conditions for code in condition.levels or ()]
        return self._dialect.format_membership(variable, codes or [-1])


def _find_decimal_features(model: AdditiveModel) -> np.ndarray:
    """Return for each numeric feature whether its training values were short decimals.

    A REAL that prints as 0.1 is 0.10000000149 as a float32. Most thresholds between printed values
    are short decimals up to rounding error; those between float32 values have few bits instead.
    """
    features = model.schema.features
    votes = np.zeros(len(features))
    for tree, *_ in model.iter_terms():
        splits = tree.nodes[(tree.n_children > 0) & np.isfinite(tree.threshold)]
        splits = splits[splits["threshold"].view(np.uint64) % 2**FLOAT32_MIDPOINT_ZERO_BITS != 0]
        thresholds = splits["threshold"]
        rounded = np.array([float(f"{each:.{MAX_MIDPOINT_DIGITS}g}") for each in thresholds])
        is_short = np.isclose(thresholds, rounded, rtol=1e-15, atol=0)
        np.add.at(votes, splits["feature"], np.where(is_short, 1, -1))
    return (votes > 0) & [each.kind == "number" and not each.origin for each in features]


def _covers_all(conditions: list[Condition]) -> bool:
    """Return whether every non-missing value satisfies one of a split's conditions."""
    last = conditions[-1]
    if last.levels is None or last.excludes:
        return True
    return sum(len(each.levels or ()) for each in conditions) == len(last.feature.levels)


def _coalesce(alternatives: list[str]) -> str:
    while len(alternatives) > 1:
        alternatives = [
            f"COALESCE({', '.join(alternatives[:MAX_ARGUMENTS])})",
            *alternatives[MAX_ARGUMENTS:],
        ]
    return alternatives[0]
