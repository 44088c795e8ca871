"""Grows one tree on a thread pool.

In the *top tree*, which holds the largest nodes, the threads search different features of one node.
Below it, each thread grows whole subtrees.
"""

cimport cython
from libc.stdint cimport int32_t, uint64_t

from treefast._engine.data.targets cimport Targets
from treefast._engine.exact.exact_grower cimport ExactGrower
from treefast._engine.growth.node_queue cimport pop_node, push_staged_node, stage_node
from treefast._engine.growth.node_storage cimport (
    NodeStorage,
    build_tree,
    copy_nodes,
    merge_subtrees,
)
from treefast._engine.growth.open_node cimport OpenNode, free_owned_rows
from treefast._engine.growth.tree_params cimport ExactParams, TreeParams
from treefast._engine.model.node cimport Node
from treefast._engine.presort.prepared_features cimport PreparedFeatures
from treefast._engine.split.partitioner cimport Partitioner
from treefast._engine.split.split_search cimport SearchWorkspace
from treefast._engine.support.buffer_pool cimport NO_BUFFER
from treefast._engine.support.memory cimport Buffer, release, reserve, reserve_zeroed
from treefast._engine.support.thread_pool cimport ThreadPool

cdef enum:
    SUBTREES_PER_THREAD = 4
    MAX_RESERVED_BYTES = 1 << 24


cdef struct ParallelGrowthMemory:
    Buffer workspaces, grower_pointers, root_indexes, subtree_roots, subtrees


cdef int reserve_nodes(
    NodeStorage* storage, TreeParams params, Py_ssize_t n_rows, Py_ssize_t depth
) except -1 nogil:
    """Reserve for the largest binary tree. Growing a buffer copies it; unused pages are free."""
    cdef Py_ssize_t n_leaves = min(
        n_rows // params.min_leaf_rows,
        params.max_leaves,
        <Py_ssize_t> 1 << min(params.max_depth - depth, 30),
    )
    cdef size_t value_size = storage.value_size * sizeof(double)
    reserve(&storage.memory.nodes, min(2 * n_leaves * sizeof(Node), <size_t> MAX_RESERVED_BYTES))
    reserve(&storage.memory.values, min(2 * n_leaves * value_size, <size_t> MAX_RESERVED_BYTES))
    return 0


cdef int grow_subtree(void* context, Py_ssize_t index, int worker) except -1 nogil:
    return (<ParallelGrowth> context).grow_subtree(
        index, <ExactGrower> (<ParallelGrowth> context).grower_pointers[worker]
    )


@cython.final
cdef class ParallelGrowth:
    """The growers of one tree, and the memory that they share."""

    cdef list growers
    cdef void** grower_pointers
    cdef NodeStorage top_tree
    cdef NodeStorage merged_tree
    cdef ParallelGrowthMemory memory
    cdef SearchWorkspace* workspaces
    cdef NodeStorage* subtrees
    cdef char* subtree_roots
    cdef Py_ssize_t item_size
    cdef Py_ssize_t n_workspaces
    cdef Py_ssize_t n_subtrees

    def __cinit__(
        self, Partitioner partitioner, Targets targets, ExactParams params, ThreadPool thread_pool
    ):
        cdef ExactGrower grower
        self.workspaces = <SearchWorkspace*> reserve_zeroed(
            &self.memory.workspaces, thread_pool.size * sizeof(SearchWorkspace)
        )
        self.n_workspaces = thread_pool.size
        self.grower_pointers = <void**> reserve(
            &self.memory.grower_pointers, thread_pool.size * sizeof(void*)
        )
        self.top_tree.value_size = targets.n_outputs * targets.n_classes
        self.merged_tree.value_size = self.top_tree.value_size
        self.growers = [
            ExactGrower(partitioner, targets, params, thread_pool, worker)
            for worker in range(thread_pool.size)
        ]
        for worker, grower in enumerate(self.growers):
            self.grower_pointers[worker] = <void*> grower
            grower.splitter.workspaces = self.workspaces
            grower.workspace = self.workspaces + <int> worker

    def __dealloc__(self):
        for index in range(self.n_subtrees):
            free_owned_rows(self.get_subtree_root(index))
            release(&self.subtrees[index].memory, sizeof(self.top_tree.memory))
        release(self.workspaces, self.n_workspaces * sizeof(SearchWorkspace))
        release(&self.top_tree.memory, sizeof(self.top_tree.memory))
        release(&self.merged_tree.memory, sizeof(self.merged_tree.memory))
        release(&self.memory, sizeof(self.memory))

    cdef inline OpenNode* get_subtree_root(self, Py_ssize_t index) noexcept nogil:
        return <OpenNode*> (self.subtree_roots + index * self.item_size)

    cdef int grow_subtree(self, Py_ssize_t index, ExactGrower grower) except -1 nogil:
        cdef OpenNode* root = stage_node(&grower.queue, self.get_subtree_root(index))
        grower.storage = self.subtrees + index
        grower.storage.value_size = self.top_tree.value_size
        reserve_nodes(grower.storage, grower.params, root.n_rows, root.depth)
        root.node = copy_nodes(grower.storage, &self.top_tree, root.node, 1)
        root.histogram_index = NO_BUFFER  # It belongs to another thread's cache.
        push_staged_node(&grower.queue)
        self.get_subtree_root(index).fractions = NULL
        return grower.grow(0)

    cdef int grow_subtrees(self, ExactGrower main_grower) except -1 nogil:
        """Grow each queued node on one thread, the largest first, and merge the results."""
        cdef Py_ssize_t index, count = main_grower.queue.length
        cdef int32_t* roots = <int32_t*> reserve(&self.memory.root_indexes, count * sizeof(int32_t))
        self.item_size = main_grower.queue.item_size
        self.subtree_roots = <char*> reserve(&self.memory.subtree_roots, count * self.item_size)
        self.subtrees = <NodeStorage*> reserve_zeroed(
            &self.memory.subtrees, count * sizeof(NodeStorage)
        )
        self.n_subtrees = count
        for index in range(count):
            pop_node(&main_grower.queue, self.get_subtree_root(index))
            roots[index] = self.get_subtree_root(index).node
        main_grower.use_threads = main_grower.queue.is_heap = False
        main_grower.thread_pool.run(grow_subtree, <void*> self, count)
        return merge_subtrees(&self.merged_tree, &self.top_tree, self.subtrees, roots, count)

    cdef NodeStorage* grow(self, ExactGrower main_grower, uint64_t seed) except NULL nogil:
        cdef Py_ssize_t n_subtrees = SUBTREES_PER_THREAD * main_grower.thread_pool.size
        main_grower.storage = &self.top_tree
        main_grower.use_threads = main_grower.thread_pool.size > 1
        main_grower.queue.is_heap = main_grower.use_threads or main_grower.params.is_best_first
        if not main_grower.use_threads:
            reserve_nodes(&self.top_tree, main_grower.params, main_grower.partitioner.n_rows, 0)
        main_grower.create_root(main_grower.partitioner.rows, main_grower.partitioner.n_rows, seed)
        if main_grower.use_threads and not main_grower.params.is_best_first:
            main_grower.grow(main_grower.partitioner.n_rows / <double> n_subtrees)
            self.grow_subtrees(main_grower)
            return &self.merged_tree
        main_grower.grow(0)
        main_grower.finalize_leaves()
        return &self.top_tree


def grow_tree(
    PreparedFeatures prepared not None,
    Targets targets not None,
    ExactParams params not None,
    uint64_t seed,
    ThreadPool thread_pool not None,
    bint is_shared,
):
    """Grow one tree. Unless `is_shared`, this overwrites the presorted orders in `prepared`."""
    if targets.n_rows != prepared.n_rows:
        raise ValueError(
            f"targets.n_rows={targets.n_rows} must equal prepared.n_rows={prepared.n_rows}."
        )
    if prepared.n_presorted and (params.missing == "fractional" or params.is_c45):
        raise ValueError(
            f'missing="{params.missing}" with is_c45={params.is_c45} requires the "ranked" layout, '
            f"but {prepared.n_presorted} features are presorted."
        )
    cdef ParallelGrowth growth = ParallelGrowth(
        Partitioner(prepared, targets, is_shared), targets, params, thread_pool
    )
    cdef ExactGrower main_grower = growth.growers[0]
    cdef NodeStorage* storage
    with nogil:
        storage = growth.grow(main_grower, seed)
    return build_tree(storage, targets.n_outputs, prepared.n_features, params.missing)
