"""Runs the exact grower's search on the rows of one node, for one feature at a time."""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from treefast._criterion cimport ENTROPY
from treefast._engine.data.targets cimport Targets
from treefast._engine.exact.exact_grower cimport ExactGrower
from treefast._engine.growth.node_storage cimport (
    NodeStorage,
    add_nodes,
    build_tree,
    get_node,
    make_leaf,
)
from treefast._engine.growth.open_node cimport OpenNode, free_owned_rows, get_skip_flags
from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.growth.tree_params cimport BY_GAIN, BY_GAIN_RATIO, ExactParams, SplitSelection
from treefast._engine.presort.prepared_features cimport PreparedFeatures
from treefast._engine.split.categorical_split cimport get_branches
from treefast._engine.split.partitioner cimport Partitioner
from treefast._engine.split.split_search cimport SearchWorkspace
from treefast._engine.support.buffer_pool cimport NO_BUFFER
from treefast._engine.support.memory cimport allocate, release
from treefast._engine.support.size_checks cimport check_indices, check_range, check_size
from treefast._engine.support.thread_pool cimport ThreadPool


@cython.final
cdef class NodeSearch:
    """Searches the root, and after each call of `descend` a node one level deeper.

    `params` is modified: the rules that stop growth, and random draws, are turned off. No feature
    of `prepared` may be presorted. `fractions` is None, or the fraction of each of `rows` that
    is in the node.
    """

    cdef ExactGrower grower
    cdef SplitSelection selection
    cdef SearchWorkspace workspace
    cdef NodeStorage storage
    cdef OpenNode inherited  # the bounds and the estimate that the node gets from its ancestors

    def __cinit__(
        self,
        PreparedFeatures prepared not None,
        Targets targets not None,
        ExactParams params not None,
        ThreadPool thread_pool not None,
    ):
        check_size("targets.n_rows", targets.n_rows, "prepared.n_rows", prepared.n_rows)
        check_range("prepared.n_presorted", prepared.n_presorted, 0, 0)
        params.max_depth, params.min_split_rows = 1, 0
        params.max_leaves = params.max_features = PY_SSIZE_T_MAX
        params.min_impurity = params.max_surrogates = params.is_random = 0
        self.selection = params.selection
        self.grower = ExactGrower(
            Partitioner(prepared, targets, True), targets, params, thread_pool, 0
        )
        self.grower.workspace = self.grower.splitter.workspaces = &self.workspace
        self.grower.storage = &self.storage
        # These shortcuts prepare every feature, which one search does not repay.
        self.grower.max_subtree_rows = self.grower.splitter.small_search.max_rows = 0
        self.grower.histogram_cache.min_rows = PY_SSIZE_T_MAX
        self.inherited.lower, self.inherited.upper = -INFINITY, INFINITY
        self.inherited.histogram_index = NO_BUFFER
        self.inherited.shared_flags = <uint8_t*> self.grower.shared_flags.data

    def __dealloc__(self):
        release(&self.workspace, sizeof(self.workspace))
        release(&self.storage.memory, sizeof(self.storage.memory))

    def find_best_feature(self, rows, fractions):
        """Return the feature whose split the tree's selection rule chooses, or -1."""
        self.grower.exact_params.selection = self.selection
        cdef const SplitRecord* split = &self.search(rows, fractions, -1).split
        return split.feature if split.gain >= 0 else -1

    def search_feature(self, rows, fractions, Py_ssize_t feature):
        """Return None, or a tree of the feature's best split with its gain, score and split
        information, per unit of the node's weight. The last is set only for entropy.
        """
        cdef ExactGrower grower = self.grower
        check_range("feature", feature, 0, grower.n_features - 1)
        if self.selection == BY_GAIN and grower.targets.impurity == ENTROPY:
            grower.exact_params.selection = BY_GAIN_RATIO  # It finds the same split.
        grower.splitter.splits[feature].gain = -1
        cdef OpenNode* open_node = self.search(rows, fractions, feature)
        cdef SplitRecord* split = &open_node.split
        if grower.exact_params.selection != BY_GAIN:  # C4.5 may have rejected the only candidate.
            split[0] = grower.splitter.splits[feature]
        if split.gain < 0:
            return None
        cdef double unit = grower.splitter.node_stats.loss_unit / grower.splitter.node_stats.weight
        measures = split.gain * unit, max(split.score, 0) * unit, split.information
        grower.record_split(open_node, 0, get_branches(&grower.splitter.categories, feature))
        grower.split_node()
        stump = build_tree(
            &self.storage, grower.targets.n_outputs, grower.n_features, grower.params.missing
        )
        return stump, *measures

    def descend(self, Py_ssize_t child):
        """Move to a child of the split that `search_feature` has just returned."""
        self.grower.compute_child_bounds(child, &self.inherited.lower, &self.inherited.upper)
        self.inherited.estimate = self.grower.open_node.estimate

    cdef OpenNode* search(
        self, const int32_t[::1] rows, const double[::1] fractions, Py_ssize_t feature
    ) except NULL:
        """Search one feature or, if `feature` is -1, all of them."""
        cdef ExactGrower grower = self.grower
        cdef OpenNode* open_node = grower.open_node
        check_range("len(rows)", len(rows), 1, grower.partitioner.n_rows)
        check_indices("rows", rows, grower.targets.n_rows)
        free_owned_rows(open_node)
        release(&self.storage.memory, sizeof(self.storage.memory))
        memset(&self.storage, 0, sizeof(self.storage))
        self.storage.value_size = grower.targets.n_outputs * grower.targets.n_classes
        make_leaf(get_node(&self.storage, add_nodes(&self.storage, 1)))
        open_node[0] = self.inherited
        open_node.split.gain = -1
        open_node.rows = grower.partitioner.rows
        get_node(&self.storage, 0).n_rows = open_node.n_rows = len(rows)
        memcpy(open_node.rows, &rows[0], len(rows) * sizeof(int32_t))
        memset(get_skip_flags(open_node), feature >= 0, grower.n_features)
        get_skip_flags(open_node)[max(feature, 0)] = False
        if fractions is not None:
            check_size("len(fractions)", len(fractions), "len(rows)", len(rows))
            open_node.fractions = <double*> allocate(len(rows) * sizeof(double))
            memcpy(open_node.fractions, &fractions[0], len(rows) * sizeof(double))
        with nogil:
            grower.search_node(open_node)
        return open_node
