"""Runs the TreeSHAP kernels: checks their arguments, and divides the rows among threads."""

cimport cython
cimport numpy as cnp

from treefast._engine.data.feature_matrix cimport FeatureMatrix
from treefast._engine.support.memory cimport Buffer, release, reserve, reserve_zeroed
from treefast._engine.support.simd cimport has_avx2
from treefast._engine.support.size_checks cimport check_indices, check_range, check_size
from treefast._engine.support.thread_pool cimport ThreadPool
from treefast._tree cimport Tree
from treefast.inspection._tree_shap_block cimport (
    LANES,
    STEPS_PER_CHECK,
    InterruptPoller,
    QuadraturePoint,
    QuadratureRule,
    ShapBlock,
    TreeView,
    count_vectors,
    load_block,
    store_shap_values,
)
from treefast.inspection._tree_shap_compiler cimport (
    BinarySplit,
    ChildLookup,
    CompiledTree,
    MeanMerge,
)
from treefast.inspection._tree_shap_hybrid cimport (
    COALITION_VALUES,
    INTERACTION_VALUES,
    SHAPLEY_VALUES,
    HybridBuffers,
    HybridTraversal,
    TermView,
    traverse_hybrids,
)
from treefast.inspection._tree_shap_interventional cimport (
    MASK_BITS,
    MAX_BLOCK_ROWS,
    MAX_MASK_DEPTH,
    MAX_TABLE_BITS,
    PAIRS_PER_ENTRY,
    MaskConstants,
    MaskTraversal,
    initialize_constants,
    initialize_mask_traversal,
    traverse_with_masks,
)
from treefast.inspection._tree_shap_path_dependent cimport (
    MAX_POINTS,
    WIDTH,
    ShapTraversal,
    count_pair_results,
    initialize_traversal,
    run_unrolled,
    store_interactions,
)

import numpy as np

from treefast._parallel import count_threads
from treefast.inspection.quadrature import compute_doubling_rules, compute_vector_rules

cnp.import_array()

cdef enum:
    MAX_BLOCK_VALUES = 1 << 21  # limits the rows of an interventional block of many features

cdef bint HAS_AVX2 = has_avx2()
cdef MaskConstants MASK_CONSTANTS
initialize_constants(&MASK_CONSTANTS, <double*> cnp.PyArray_DATA(compute_doubling_rules(4)[3:]))


cdef struct ShapWorkspace:
    Buffer block
    Buffer background
    Buffer traversal
    HybridBuffers hybrid


@cython.callspec("TREEFAST_FLATTEN")
cdef int run_portable(ShapTraversal* state, bint has_interactions) except -1 nogil:
    return run_unrolled(state, has_interactions)


@cython.callspec("TREEFAST_AVX2")
cdef int run_avx2(ShapTraversal* state, bint has_interactions) except -1 nogil:
    return run_unrolled(state, True) if has_interactions else run_unrolled(state, False)


@cython.callspec("TREEFAST_FLATTEN")
cdef int traverse_masks_portable(MaskTraversal* state) except -1 nogil:
    return traverse_with_masks(state)


@cython.callspec("TREEFAST_AVX2")
cdef int traverse_masks_avx2(MaskTraversal* state) except -1 nogil:
    return traverse_with_masks(state)


cdef QuadratureRule make_rule(const double[:, :, ::1] points):
    return QuadratureRule(<QuadraturePoint*> &points[0, 0, 0], len(points))


cdef double* get_array_data(str name, cnp.ndarray array, size) except? NULL:
    check_size(f"{name}.size", cnp.PyArray_SIZE(array), "the product of its dimensions", size)
    if cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE or not cnp.PyArray_ISCARRAY(array):
        raise ValueError(f"{name} must be a writable C array of float64, got {array.dtype}.")
    return <double*> array.data


@cython.final
cdef class ShapExplainer:
    """Compiled trees. The methods add to `values`, whose last axis is the scores.

    Attributes
    ----------
    supports_masks : whether `add_interventional_values` takes these trees.
    """

    cdef readonly bint supports_masks
    cdef list references  # keeps alive the objects that `trees` points into
    cdef Buffer trees
    cdef Py_ssize_t n_trees
    cdef Py_ssize_t n_features
    cdef Py_ssize_t n_scores
    cdef Py_ssize_t n_merges  # in all passes over all trees
    cdef Py_ssize_t width

    def __cinit__(self, compiled_trees, Py_ssize_t n_features, Py_ssize_t n_scores):
        cdef TreeView* trees = <TreeView*> reserve(
            &self.trees, len(compiled_trees) * sizeof(TreeView)
        )
        cdef CompiledTree tree
        self.references = []
        self.n_features = n_features
        self.n_scores = n_scores
        self.width = WIDTH
        self.supports_masks = True
        for each in compiled_trees:
            tree = <CompiledTree?> each
            check_size("tree.n_features", tree.n_features, "n_features", n_features)
            check_range("tree.first_score", tree.first_score, 0, n_scores - tree.n_scores)
            if tree.n_splits == 0:
                continue
            rules = compute_vector_rules((tree.n_path_features + 1) // 2, LANES)
            self.references += tree, rules
            trees[self.n_trees] = TreeView(
                <BinarySplit*> tree.program.splits.data,
                <MeanMerge*> tree.program.merges.data,
                <ChildLookup*> tree.program.lookups.data,
                <float*> tree.program.entries.data,
                tree.split_arrays,
                tree.n_splits,
                tree.n_buffers,
                tree.n_path_features,
                tree.depth,
                tree.has_fractional_rows,
                make_rule(rules[0]),
                make_rule(rules[1]),
            )
            self.n_trees += 1
            self.n_merges += tree.n_merges * ((len(rules[0]) - 1) // MAX_POINTS + 1)
            self.width = 1 if tree.has_fractional_rows else self.width
            self.supports_masks &= tree.has_simple_routing and tree.depth <= MAX_MASK_DEPTH
            self.supports_masks &= tree.n_path_features <= MASK_BITS

    def __dealloc__(self):
        release(&self.trees, sizeof(Buffer))

    def add_shap_values(self, cnp.ndarray values not None, X, n_jobs, bint interactions=False):
        """Add path-dependent values, with one axis of features, or two for `interactions`."""
        cdef PathDependentJob job = PathDependentJob(X, self.n_features, self.n_scores)
        cdef Py_ssize_t n_entries = self.n_features * (self.n_features if interactions else 1)
        job.explainer = self
        job.has_interactions = interactions
        job.set_output(values, n_entries)
        job.run(self.width * LANES, self.n_merges + interactions * n_entries, n_jobs)

    def add_interventional_values(
        self, cnp.ndarray values not None, X, background, n_jobs, pair_weights=None
    ):
        """Add the sum over the background rows of the values against each.

        `pair_weights`, of shape (n_rows, n_scores, n_background_rows), multiplies the summands.
        """
        if not self.supports_masks:
            raise ValueError("add_interventional_values requires supports_masks=True, got False.")
        cdef MaskJob job = MaskJob(X, self.n_features, self.n_scores)
        job.explainer = self
        job.set_output(values, self.n_features)
        job.set_background(background, pair_weights)
        cdef Py_ssize_t max_rows = MAX_BLOCK_VALUES // (self.n_features * (1 + self.n_scores))
        job.max_block_rows = min(max(max_rows, LANES), MAX_BLOCK_ROWS)
        job.run(job.max_block_rows, self.n_merges * (job.background.n_rows // 64 + 1), n_jobs)


def add_hybrid_values(
    cnp.ndarray values not None, terms, X, background, n_jobs, pair_weights=None, player_bits=None
):
    """Add the interventional values of `terms`, summed over the background rows.

    `values` has one axis of features, or two for interactions. With `player_bits`, which is each
    feature's bit in the index of a coalition, it must be zeros of shape (n_rows, n_background_rows,
    n_coalitions, n_scores), and receives the score of each hybrid instead.
    """
    cdef HybridJob job = HybridJob(X, terms[0].tree.n_features, values.shape[values.ndim - 1])
    job.set_background(background, pair_weights)
    job.set_terms(terms)
    if player_bits is not None:
        job.set_players(player_bits, values.shape[values.ndim - 2])
        job.set_output(values, job.background.n_rows * values.shape[values.ndim - 2])
    elif values.ndim == 4:
        job.state.output = INTERACTION_VALUES
        job.set_output(values, job.X.n_columns * job.X.n_columns)
    else:
        job.state.output = SHAPLEY_VALUES
        job.set_output(values, job.X.n_columns)
    job.run(1, job.n_nodes * job.background.n_rows + job.row_size, n_jobs)


cdef int run_task(void* job, Py_ssize_t task, int worker) except -1 nogil:
    cdef Py_ssize_t start = task * (<ShapJob> job).task_rows
    cdef Py_ssize_t end = min(start + (<ShapJob> job).task_rows, (<ShapJob> job).X.n_rows)
    cdef ShapWorkspace* workspace = <ShapWorkspace*> (<ShapJob> job).workspaces.data
    cdef InterruptPoller poller = InterruptPoller((<ShapJob> job).pool, worker, STEPS_PER_CHECK)
    # Every other workspace is unused, which prevents false sharing.
    return (<ShapJob> job).explain_rows(start, end, workspace + 2 * worker, poller)


cdef class ShapJob:
    """The input and output of one call. A task runs consecutive rows through all the trees."""

    cdef ShapExplainer explainer
    cdef FeatureMatrix X
    cdef FeatureMatrix background
    cdef const double* pair_weights
    cdef double* values
    cdef Py_ssize_t row_size
    cdef Py_ssize_t n_scores
    cdef Py_ssize_t task_rows
    cdef void* pool
    cdef Buffer workspaces

    def __cinit__(self, X, Py_ssize_t n_features, Py_ssize_t n_scores):
        self.X = FeatureMatrix(X)
        self.n_scores = n_scores
        check_size("X.n_columns", self.X.n_columns, "n_features", n_features)

    def __dealloc__(self):
        release(self.workspaces.data, self.workspaces.size)
        release(&self.workspaces, sizeof(Buffer))

    cdef set_output(self, values, Py_ssize_t n_entries):
        self.row_size = n_entries * self.n_scores
        self.values = get_array_data("values", values, self.X.n_rows * self.row_size)

    cdef set_background(self, background, pair_weights):
        self.background = FeatureMatrix(background)
        check_size("background.n_columns", self.background.n_columns, "X's", self.X.n_columns)
        if pair_weights is not None:
            size = self.X.n_rows * self.n_scores * self.background.n_rows
            self.pair_weights = get_array_data("pair_weights", <cnp.ndarray?> pair_weights, size)

    cdef run(self, Py_ssize_t max_task_rows, Py_ssize_t steps_per_row, n_jobs):
        cdef double n_steps = <double> self.X.n_rows * steps_per_row
        cdef ThreadPool pool
        self.task_rows = max_task_rows
        if self.X.n_rows <= max_task_rows and n_steps < STEPS_PER_CHECK:
            reserve_zeroed(&self.workspaces, sizeof(ShapWorkspace))
            return run_task(<void*> self, 0, 0)
        cdef Py_ssize_t n_threads = count_threads(n_jobs, int(n_steps) // 4)
        # Smaller tasks give every thread some rows, but never less than a path-dependent block.
        self.task_rows = max((self.X.n_rows - 1) // n_threads + 1, WIDTH * LANES)
        self.task_rows = min(self.task_rows, max_task_rows)
        cdef Py_ssize_t n_tasks = (self.X.n_rows - 1) // self.task_rows + 1
        with ThreadPool(min(n_threads, n_tasks)) as pool:
            self.pool = <void*> pool
            reserve_zeroed(&self.workspaces, 2 * pool.size * sizeof(ShapWorkspace))
            with nogil:
                pool.run(run_task, <void*> self, n_tasks)

    cdef int explain_rows(
        self, Py_ssize_t start, Py_ssize_t end, ShapWorkspace* workspace, InterruptPoller poller
    ) except -1 nogil:
        return 0

    cdef ShapBlock make_block(
        self, FeatureMatrix X, Py_ssize_t start, Py_ssize_t end
    ) noexcept nogil:
        cdef Py_ssize_t n_rows = min(end, X.n_rows) - start, width = count_vectors(n_rows)
        return ShapBlock(
            X.columns, start, n_rows, width, X.n_columns, self.n_scores, False, NULL, NULL, NULL
        )


@cython.final
cdef class PathDependentJob(ShapJob):
    cdef bint has_interactions

    cdef int explain_rows(
        self, Py_ssize_t start, Py_ssize_t end, ShapWorkspace* workspace, InterruptPoller poller
    ) except -1 nogil:
        cdef ShapTraversal state
        cdef Py_ssize_t width = self.explainer.width
        if end - start <= WIDTH * LANES // 4:  # A full block would be mostly padding.
            width = 1
        state.poller = poller
        while start < end:
            state.block = self.make_block(self.X, start, start + width * LANES)
            state.block.width = width
            state.block.has_point_lanes = self.X.n_rows == 1
            self.explain_block(&state, workspace)
            start += width * LANES
        return 0

    cdef int explain_block(self, ShapTraversal* state, ShapWorkspace* workspace) except -1 nogil:
        cdef Py_ssize_t index, first, n_paired = self.X.n_columns * self.has_interactions
        cdef QuadratureRule rule
        load_block(&state.block, count_pair_results(&state.block, n_paired), &workspace.block)
        for index in range(self.explainer.n_trees):
            state.tree = (<TreeView*> self.explainer.trees.data)[index]
            rule = state.tree.for_one_row if state.block.has_point_lanes else state.tree.for_rows
            first = 0
            while first < rule.n_points:
                state.rule = QuadratureRule(
                    rule.points + first, min(rule.n_points - first, MAX_POINTS)
                )
                first += MAX_POINTS
                initialize_traversal(state, &workspace.traversal)
                if HAS_AVX2:
                    run_avx2(state, self.has_interactions)
                else:
                    run_portable(state, self.has_interactions)
        if self.has_interactions:
            return store_interactions(state, self.values)
        store_shap_values(&state.block, self.values)
        return 0


@cython.final
cdef class MaskJob(ShapJob):
    cdef Py_ssize_t max_block_rows

    cdef int explain_rows(
        self, Py_ssize_t start, Py_ssize_t end, ShapWorkspace* workspace, InterruptPoller poller
    ) except -1 nogil:
        cdef MaskTraversal state
        cdef Py_ssize_t index, n_pairs, first = 0
        state.poller = poller
        state.constants = &MASK_CONSTANTS
        state.pair_weights = self.pair_weights
        state.n_background_rows = self.background.n_rows
        state.rows.block = self.make_block(self.X, start, end)
        state.rows.block.width |= 1  # With a power of two, the features share cache sets.
        load_block(&state.rows.block, self.row_size, &workspace.block)
        while first < self.background.n_rows:
            state.background.block = self.make_block(
                self.background, first, first + self.max_block_rows
            )
            first += self.max_block_rows
            # A table changes the rounding, so its use must not depend on the task's rows.
            n_pairs = min(self.X.n_rows, self.max_block_rows) * state.background.block.n_rows
            state.max_table_size = min(n_pairs // PAIRS_PER_ENTRY, 1 << MAX_TABLE_BITS)
            state.max_table_size *= self.pair_weights == NULL
            load_block(&state.background.block, 0, &workspace.background)
            for index in range(self.explainer.n_trees):
                state.tree = (<TreeView*> self.explainer.trees.data)[index]
                initialize_mask_traversal(&state, &workspace.traversal)
                if HAS_AVX2:
                    traverse_masks_avx2(&state)
                else:
                    traverse_masks_portable(&state)
        store_shap_values(&state.rows.block, self.values)
        return 0


@cython.final
cdef class HybridJob(ShapJob):
    cdef HybridTraversal state  # the fields that all tasks share
    cdef list references
    cdef Buffer terms
    cdef Py_ssize_t n_terms
    cdef Py_ssize_t n_nodes

    def __dealloc__(self):
        release(&self.terms, sizeof(Buffer))

    cdef set_terms(self, terms):
        cdef TermView* views = <TermView*> reserve(&self.terms, len(terms) * sizeof(TermView))
        cdef const double[:, ::1] values
        cdef Tree tree
        cdef Py_ssize_t max_factors = 0
        self.references = []
        for term in terms:
            tree = <Tree?> term.tree
            values = np.ascontiguousarray(term.values, np.float64)
            self.references += tree, values.base
            check_size("len(tree.terms)", len(tree.terms), "the supported count", 0)
            check_size("tree.n_features", tree.n_features, "X.n_columns", self.X.n_columns)
            check_size("len(values)", values.shape[0], "tree.node_count", tree.node_count)
            check_range("first_score", term.first_score, 0, self.n_scores - values.shape[1])
            if self.pair_weights != NULL:
                check_size("values.shape[1]", values.shape[1], "the width of pair_weights", 1)
            views[self.n_terms] = TermView(
                tree.node_data,
                tree.split_arrays,
                tree.mode,
                &values[0, 0],
                term.first_score,
                values.shape[1],
            )
            self.n_terms += 1
            self.n_nodes += tree.node_count
            n_surrogates = tree.nodes["n_surrogates"].max() if len(tree.surrogates) else 0
            max_factors = max(max_factors, tree.max_depth * (1 + int(n_surrogates)))
        max_factors = max(min(max_factors, self.X.n_columns), 1)
        values = compute_doubling_rules(int(max_factors).bit_length())
        self.references.append(values.base)
        self.state.quadrature = &values[0, 0]

    cdef set_players(self, const Py_ssize_t[::1] player_bits, Py_ssize_t n_coalitions):
        check_size("len(player_bits)", len(player_bits), "X.n_columns", self.X.n_columns)
        check_size("n_coalitions.bit_count()", int(n_coalitions).bit_count(), "one", 1)
        check_indices("player_bits", player_bits, n_coalitions)
        self.state.output = COALITION_VALUES
        self.state.pair_size = n_coalitions * self.n_scores
        self.state.player_bits = &player_bits[0]

    cdef int explain_rows(
        self, Py_ssize_t start, Py_ssize_t end, ShapWorkspace* workspace, InterruptPoller poller
    ) except -1 nogil:
        cdef HybridTraversal state = self.state
        cdef Py_ssize_t n_background = self.background.n_rows
        state.columns, state.background_columns = self.X.columns, self.background.columns
        state.n_features, state.n_scores = self.X.n_columns, self.n_scores
        state.row, state.poller, state.buffers = start, poller, &workspace.hybrid
        state.results = self.values + start * self.row_size
        if self.pair_weights != NULL:
            state.pair_weights = self.pair_weights + start * self.n_scores * n_background
        return traverse_hybrids(&state, <TermView*> self.terms.data, self.n_terms, n_background)
