"""A Bayesian network of discrete variables."""

import itertools
import reprlib
from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from treefast._param_validation import NONE, check_parameters, generate_init, integer, number
from treefast._snapshot import take_snapshot
from treefast.baselines.bayes import elimination
from treefast.baselines.bayes.counts import compute_log
from treefast.baselines.bayes.elimination import MAX_TABLE_SIZE, Factor, log_sum_exp
from treefast.baselines.bayes.graph import (
    GRAPH,
    Parents,
    check_names_known,
    list_ancestors,
    read_graph,
)
from treefast.baselines.bayes.states import to_codes
from treefast.baselines.bayes.tables import States, estimate_table, read_table
from treefast.data import Schema, count_rows, read_features, read_weights
from treefast.data.categories import index_categories
from treefast.data.feature_matrix import get_column
from treefast.data.input_table import check_dense, open_features
from treefast.data.scalars import to_category
from treefast.data.training_set import set_fitted_attributes
from treefast.data.weights import rescale_to_counts

CONSTRAINTS = {"structure": NONE | GRAPH, "alpha": number(0)}


@generate_init()
class BayesianNetwork(AutoRequestMixin, BaseEstimator):
    """A directed acyclic graph with a probability table for each variable, and exact queries.

    The tables are counted from data by `fit`, or given to `from_tables`.

    Parameters
    ----------
    structure : dict or list, optional
        Each variable's parents, or (parent, child) edges. By default there are no edges.
    alpha : float, default=1.0
        The pseudocount that `fit` adds to every count.

    Attributes
    ----------
    states_, parents_ : dicts of tuples, by variable
    tables_ : dict of arrays, by variable
        A table has an axis for each parent, and then one for the variable.

    Examples
    --------
    >>> network = BayesianNetwork.from_tables(
    ...     [("rain", "grass")],
    ...     states={"rain": ["yes", "no"], "grass": ["wet", "dry"]},
    ...     tables={"rain": [0.2, 0.8], "grass": {"yes": [0.9, 0.1], "no": [0.15, 0.85]}},
    ... )
    >>> round(network.query("rain", {"grass": "wet"})["yes"], 3)
    0.6
    >>> round(network.probability({"grass": "wet"}), 3)
    0.3
    """

    structure: Any = None
    _: KW_ONLY
    alpha: float = 1.0
    states_: States = field(init=False)
    parents_: Parents = field(init=False)
    tables_: dict[Any, np.ndarray] = field(init=False)

    @classmethod
    def from_tables(cls, structure: Any, states: Mapping, tables: Mapping) -> Self:
        """Return a network that is ready for queries.

        Parameters
        ----------
        structure : dict or list
            Each variable's parents, or (parent, child) edges.
        states : dict
            Each variable's states.
        tables : dict
            For each variable, an array with an axis for each parent and then its own, or a dict
            from the parents' states (a tuple, if there are several) to its probabilities.
        """
        network = cls(structure)
        states = {name: tuple(values) for name, values in states.items()}
        parents = network._read_parents(states, "The structure names {}, which has no states.")
        check_names_known(tables, states, "There is a table for {}, which has no states.")
        check_names_known(states, tables, "There is no table for {}.")
        tables = {name: read_table(tables[name], name, parents, states) for name in states}
        set_fitted_attributes(network, {"states_": states, "parents_": parents, "tables_": tables})
        return network

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate each table from the rows where its variable and all its parents are present.

        Parameters
        ----------
        X : array, list of rows, or pandas, polars or Arrow table
            Each column is a variable, named by its label or else its position. Each distinct
            value is a state.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
        """
        check_dense(X, "X")
        schema, X = read_features(X, np.ones(open_features(X).n_columns, bool))
        states, observed = {}, {}
        for column, name in enumerate(get_variable_names(schema)):
            states[name] = schema.features[column].levels
            observed[name] = to_codes(get_column(X, column))
            if not states[name]:
                raise ValueError(f"Column {name!r} of X has no values, so its states are unknown.")
        weights = rescale_to_counts(read_weights(sample_weight, count_rows(X)))
        return self._fit_tables(states, observed, weights)

    def _fit_tables(self, states: States, observed: Mapping, weights: np.ndarray | None) -> Self:
        parents = self._read_parents(states, "The structure names {}, which is no column of X.")
        tables = {
            name: estimate_table(name, parents, states, observed, weights, self.alpha)
            for name in states
        }
        set_fitted_attributes(self, {"states_": states, "parents_": parents, "tables_": tables})
        return self

    def _read_parents(self, states: States, message: str) -> Parents:
        check_parameters(self, CONSTRAINTS)
        declared = read_graph(self.structure or ())
        check_names_known(declared, states, message)
        return {name: declared.get(name, ()) for name in states}

    @property
    def n_features_in_(self) -> int:
        """The number of variables."""
        return len(self.states_)

    def query(
        self, variables: Any, evidence: Any = None, *, max_table_size: int = MAX_TABLE_SIZE
    ) -> dict[Any, float]:
        """Return the exact distribution of one or more variables, given the evidence.

        Parameters
        ----------
        variables : name, or list of names
        evidence : dict, optional
            The state of each observed variable. None and NaN mean not observed.
        max_table_size : int, default=10_000_000
            The maximum number of entries in an intermediate table.

        Returns
        -------
        dict
            The probability of each state or, for a list, of each tuple of states.

        Raises
        ------
        ValueError
            If a name or a state is unknown, the evidence is impossible, or a table is too large.
        """
        self = take_snapshot(self)
        check_is_fitted(self, "states_")
        is_joint = isinstance(variables, list) or (
            isinstance(variables, tuple) and variables not in self.states_
        )
        kept = list(variables) if is_joint else [variables]
        if len(set(kept)) < len(kept):
            raise ValueError(f"The query names a variable twice: {kept}.")
        logs = self._compute_log_joint(kept, evidence, max_table_size)
        if logs.max() == -np.inf:
            raise ValueError("The evidence is impossible: the network gives it a probability of 0.")
        states = [self.states_[name] for name in kept]
        keys = itertools.product(*states) if is_joint else states[0]
        return dict(zip(keys, np.exp(logs - log_sum_exp(logs)).tolist(), strict=True))

    def log_probability(self, evidence: Any, *, max_table_size: int = MAX_TABLE_SIZE) -> float:
        """Return the log of the probability of some variables' states, given as to `query`."""
        self = take_snapshot(self)
        check_is_fitted(self, "states_")
        return self._compute_log_joint([], evidence, max_table_size).item()

    def probability(self, evidence: Any, *, max_table_size: int = MAX_TABLE_SIZE) -> float:
        """Return the probability of some variables' states, given as to `query`."""
        return float(np.exp(self.log_probability(evidence, max_table_size=max_table_size)))

    def _compute_log_joint(self, kept: list[Any], evidence: Any, limit: int) -> np.ndarray:
        integer(1).check(limit, "max_table_size", "a query")
        evidence = {} if evidence is None else dict(evidence)
        check_names_known([*kept, *evidence], self.states_, "The network has no variable {}.")
        observed = {}
        for name, state in evidence.items():
            codes = index_categories(self.states_[name])
            category = state if state in codes else to_category(state)
            if category in codes:
                observed[name] = np.array([codes[category]])
            elif category is not None:
                known = reprlib.repr(tuple(codes))
                raise ValueError(f"{name!r} has no state {state!r}, only {known}.")
        # Variables that are not ancestors marginalize to 1, so they are omitted.
        factors = [
            Factor((*self.parents_[name], name), compute_log(self.tables_[name]))
            for name in list_ancestors(self.parents_, [*kept, *observed])
        ]
        plan = elimination.make_plan(factors, observed.keys() - kept, kept)
        elimination.check_tractable(plan, limit)
        return elimination.eliminate(factors, plan, observed).ravel()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def get_variable_names(schema: Schema) -> list[Any]:
    return list(schema.labels or range(schema.n_features))
