"""Classification with a Bayesian network over the features and the class."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from treefast._param_validation import Constraint, generate_init, instance_of, number, one_of
from treefast.baselines.bayes.base import N_BINS, BayesBaseline, count_classes
from treefast.baselines.bayes.counts import normalize_counts
from treefast.baselines.bayes.graph import GRAPH, Parents, read_graph
from treefast.baselines.bayes.lookup import Lookup
from treefast.baselines.bayes.network import BayesianNetwork, get_variable_names
from treefast.baselines.bayes.states import Coder, find_states
from treefast.baselines.bayes.tree_augmented import learn_tree_edges
from treefast.data.training_set import TrainingSet


@generate_init()
class BayesianNetworkClassifier(BayesBaseline):
    """Bayes' rule in a network where features may depend on each other as well as on the class.

    Prediction marginalizes missing values and unseen categories. A row with probability 0 in every
    class gets the class frequencies.

    Parameters
    ----------
    structure : "tan", "naive", dict or list, default="tan"
        "tan" learns tree-augmented naive Bayes, in which a column has the class and at most one
        other column as parents. A dict gives each variable's parents, and a list (parent, child)
        edges. Unless they name the class, it is added as a parent of every column.
    class_name : str, default="class"
        The class's name in the network. Underscores are appended while a column has that name.
    alpha : float, default=1.0
        Added to every count.
    n_bins : int, default=5
        Numeric and time features are discretized into at most this many equal-weight bins.
    categorical_features : "from_dtype", names, indices, mask or None, default="from_dtype"

    Attributes
    ----------
    network_ : BayesianNetwork
        The columns and then the class. Bins are numbered from 0.
    class_prior_ : array of shape (n_classes,)
        The class frequencies of the training rows.
    categories_, cuts_ : lists with an entry or None for each feature
        The categories seen in `fit`, and the thresholds between bins.

    Examples
    --------
    >>> X = [["on", "on"], ["on", "off"], ["off", "on"], ["off", "off"]] * 5
    >>> model = BayesianNetworkClassifier().fit(X, ["dark", "lit", "lit", "dark"] * 5)
    >>> model.predict([["on", "off"], ["on", "on"]]).tolist()
    ['lit', 'dark']
    >>> model.network_.parents_
    {0: ('class',), 1: ('class', 0), 'class': ()}
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "structure": one_of("tan", "naive") | GRAPH,
        "class_name": instance_of("a str", str),
        "alpha": number(0),
        "n_bins": N_BINS,
    }

    structure: Any = "tan"
    _: KW_ONLY
    class_name: str = "class"
    alpha: float = 1.0
    n_bins: int = 5
    categorical_features: Any = "from_dtype"

    def _estimate_distributions(self, data: TrainingSet) -> tuple[dict[str, Any], Coder]:
        assert data.classes is not None
        categories, thresholds = find_states(data.schema, data.X, data.weights, self.n_bins)
        coder = Coder.build(data.schema, categories, thresholds)
        coded = coder.encode(data.X)
        names, target = get_variable_names(data.schema), self.class_name
        while target in names:
            target += "_"
        states = {
            name: seen or tuple(range(size))
            for name, seen, size in zip(names, categories, coder.sizes, strict=True)
        }
        states[target] = tuple(data.classes[0].tolist())

        edges = [] if self.structure == "naive" else self.structure
        if edges == "tan":
            tree = learn_tree_edges(coded, np.array(coder.sizes), data)
            edges = [(names[parent], names[child]) for parent, child in tree]
        parents: Parents = read_graph(edges)
        if target not in parents:
            parents |= {name: (target, *parents.get(name, ())) for name in names}
        observed = dict(zip(states, [*coded, data.y[:, 0]], strict=True))
        network = BayesianNetwork(parents, alpha=self.alpha)
        network._fit_tables(states, observed, data.weights)
        # A class with zero total weight must keep probability 0 after smoothing.
        class_count = count_classes(data)
        if not class_count.all():
            network.tables_[target] = normalize_counts(network.tables_[target] * (class_count > 0))
        return {
            "network_": network,
            "class_prior_": normalize_counts(class_count),
            "categories_": categories,
            "cuts_": thresholds,
        }, coder

    @staticmethod
    def _build_likelihoods(fitted: Mapping[str, Any]) -> tuple[Lookup, None]:
        network = fitted["network_"]
        indices = {name: index for index, name in enumerate(network.states_)}
        parents = [[indices[parent] for parent in network.parents_[name]] for name in indices]
        return Lookup.build(parents, [network.tables_[name] for name in indices]), None
