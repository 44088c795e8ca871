"""The hyperparameters of tree growth, in the form that the kernels read."""

from treefast._engine.model.node cimport LEARN
from treefast._tree cimport parse_missing_mode

import sys
from itertools import chain

import numpy as np


def _clip_to_max_size(count):
    return sys.maxsize if count is None else min(count, sys.maxsize)


cdef class TreeParams:
    """The parameters that the growth loop and both split searches share.

    Parameters
    ----------
    needs_gain : a split must have a positive gain.
    monotonic_cst : each feature's monotonic constraint.
    category_penalty : multiplies the noise variance in `shrink_category_sums`; 0 disables it.
    excluded : a flag for each feature that the tree may not use.
    interactions : the number of features that any path may use, or the sets of features, without
        duplicates, one of which must contain all the features of a path.
    """

    def __init__(
        self,
        *,
        missing="learn",
        max_depth=None,
        max_leaves=None,
        min_split_rows=2,
        min_leaf_rows=1,
        needs_gain=False,
        monotonic_cst=None,
        category_penalty=0.0,
        excluded=None,
        interactions=None,
    ):
        self.missing = missing
        self.mode = parse_missing_mode(missing)
        self.max_depth = _clip_to_max_size(max_depth)
        self.max_leaves = _clip_to_max_size(max_leaves)
        self.min_split_rows = _clip_to_max_size(max(min_split_rows, 2 * min_leaf_rows))
        self.min_leaf_rows = _clip_to_max_size(min_leaf_rows)
        self.needs_gain = needs_gain
        self.is_best_first = max_leaves is not None
        self.monotonic_cst = monotonic_cst
        self.is_monotonic = monotonic_cst is not None and monotonic_cst.any()
        self.category_penalty = category_penalty
        self.excluded = excluded
        self.limits_interactions = interactions is not None
        groups = interactions if isinstance(interactions, list) else []
        self.max_path_features = interactions if isinstance(interactions, int) else 0
        if self.limits_interactions:
            self.group_starts = np.cumsum([0, *map(len, groups)], dtype=np.int32)
            self.grouped_features = np.fromiter(chain.from_iterable(groups), np.int32)


cdef class HistogramParams:
    """The parameters of the histogram search. By default it grows a squared-error tree.

    Parameters
    ----------
    is_newton : use the loss's hessians; otherwise every hessian is 1.
    feature_fraction : the fraction of its allowed features that a node draws.
    has_random_thresholds : a node scores one random threshold of each numeric feature.
    l1 : the amount by which a node's gradient sum is moved towards zero.
    min_split_gain : the gain that a split must exceed under `needs_gain`, without a factor of 1/2.
    l2, min_leaf_hessian : the term added to each child's hessian sum, and that sum's minimum.
    max_value : the maximum absolute value of a node.
    """

    def __init__(
        self,
        *,
        is_newton=False,
        feature_fraction=1.0,
        has_random_thresholds=False,
        l1=0.0,
        l2=0.0,
        min_split_gain=0.0,
        min_leaf_hessian=0.0,
        max_value=np.inf,
    ):
        self.is_newton = is_newton
        self.feature_fraction = feature_fraction
        self.has_random_thresholds = has_random_thresholds
        self.l1 = l1
        self.l2 = l2
        self.min_split_gain = min_split_gain
        self.min_leaf_hessian = min_leaf_hessian
        self.max_value = max_value


cdef class ExactParams(TreeParams):
    """The parameters that make the exact search CART, ID3 or C4.5.

    Parameters
    ----------
    grouping : "subset", "one_vs_rest" or "multiway": how a categorical feature is split.
    selection : "gain", "gain_ratio" or "c45": how the features' best splits are compared.
    min_weight_fraction_leaf : each child's minimum fraction of the total weight.
    min_branch_weight : C4.5's minimum weight of a branch, in the user's units.
    min_impurity : a node below it is a leaf.
    min_decrease : the minimum of the gain times the node's fraction of the total weight.
    min_score : the minimum gain, or gain ratio, within the node.
    n_classes : for C4.5's minimum size of a numeric split.
    member_seed : marks the tree as one of many that are averaged, and seeds the order of its
        features, of which the first wins a tie.
    n_combinations : oblique splits to try at each node, drawn from `standard_terms`.
    is_serial : the tree is only ever grown by one thread, so no node need be searched in chunks.
    """

    def __init__(
        self,
        *,
        grouping="subset",
        selection="gain",
        is_random=False,
        max_features=None,
        max_surrogates=0,
        min_weight_fraction_leaf=0.0,
        min_branch_weight=0.0,
        min_impurity=0.0,
        min_decrease=0.0,
        min_score=0.0,
        n_classes=1,
        member_seed=None,
        n_combinations=0,
        standard_terms=None,
        is_serial=False,
        **tree_params,
    ):
        super().__init__(**tree_params)
        self.grouping = (
            <CategoryGrouping> <int> ["subset", "one_vs_rest", "multiway"].index(grouping)
        )
        self.selection = <SplitSelection> <int> ["gain", "gain_ratio", "c45"].index(selection)
        self.is_multiway = self.grouping == MULTIWAY
        self.is_c45 = self.selection == BY_C45
        self.is_random = is_random
        self.max_features = _clip_to_max_size(max_features)
        self.max_surrogates = (
            _clip_to_max_size(max_surrogates) if self.missing == "surrogate" else 0
        )
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_branch_weight = min_branch_weight
        self.min_impurity = min_impurity
        self.min_decrease = min_decrease
        self.min_score = min_score
        self.n_classes = n_classes
        self.is_averaged = member_seed is not None
        self.tie_seed = member_seed or 0
        if self.is_averaged:  # That cancels some overfitting, so weaker signal is worth a split.
            self.category_penalty *= 0.8
        self.standard_terms = standard_terms
        self.n_combinations = n_combinations if n_combinations and len(standard_terms) > 1 else 0
        self.is_serial = is_serial
        # C4.5 goes on to take the largest value up to the midpoint, which may be the midpoint
        # itself, give or take rounding.
        self.threshold_fraction = 0.5 + 1e-6 * (self.selection == BY_C45)

    @property
    def may_use_keys(self):
        """Whether `random_split_simd` can replace the search of one feature at a time."""
        is_plain = self.mode == LEARN and self.grouping == SUBSETS and self.selection == BY_GAIN
        return self.is_random and is_plain

    @property
    def allows_estimates(self):
        """Whether a split's rank follows from its gain and row counts, as `small_node` assumes."""
        return (
            self.mode == LEARN
            and self.selection == BY_GAIN
            and not (self.is_multiway or self.is_monotonic or self.min_weight_fraction_leaf)
        )

    def get_max_leaves(self):
        return min(self.max_leaves, <Py_ssize_t> 1 << min(self.max_depth, 62))

    def get_size_limits(self, Py_ssize_t n_features):
        """The maximum depth and leaf count, or None unless exact bins would grow the same tree."""
        is_plain = (
            self.mode == LEARN
            and self.grouping == SUBSETS
            and self.selection == BY_GAIN
            and self.max_features >= n_features
            and not (self.is_random or self.is_monotonic or self.n_combinations)
            and not (self.min_weight_fraction_leaf or self.min_impurity)
            and not (self.min_decrease or self.min_score)
        )
        cdef Py_ssize_t depth = min(self.max_depth, self.max_leaves - 1, 62)
        return (depth, self.get_max_leaves()) if is_plain else None
