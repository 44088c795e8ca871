"""Compiles a tree into the instructions that the TreeSHAP kernel runs.

The instructions are the binary splits in preorder, interleaved with merges in postorder. A merge
combines the mean scores of a split's two subtrees. A multiway split becomes a balanced tree of
binary splits on one feature, which has the same Shapley values. A score that is constant below a
split needs no merge there, so the cost depends on the classes in a subtree, not on `n_classes`.

`_tree_shap_path_dependent.pxd` defines the terms.
"""

cimport cython
from libc.math cimport NAN

from treefast._engine.model.node cimport FRACTIONAL, UNKNOWN, route_value
from treefast._engine.support.memory cimport release, reserve, reserve_zeroed, trim
from treefast._tree cimport Tree

import numpy as np

cdef enum:
    # Limits on the size of a lookup table from category to child index.
    BASE_TABLE_SIZE = 32
    ENTRIES_PER_BRANCH = 8
    MAX_TABLE_SIZE = 1 << 20


cdef struct ChildRange:
    # The children [first, end) of a node. It is empty for a leaf.
    const Node* node
    int32_t first
    int32_t end


cdef struct PathFrame:
    # A split on the path from the root.
    ChildRange[2] halves
    double[2] zero_fractions
    Py_ssize_t split
    Py_ssize_t n_halves_started
    bint is_categorical  # this split, or an earlier one on its feature, is categorical


cdef struct CompilerStacks:
    Buffer path
    Buffer means
    Buffer free_buffers
    Buffer feature_edges


@cython.final
cdef class CompiledTree:
    """A tree whose leaves add `values[leaf]` to the scores from `first_score` on.

    Attributes
    ----------
    base_values : the mean of `values` over the leaves, weighted by training weight.
    """

    def __cinit__(self, Tree tree not None, values, Py_ssize_t first_score):
        if len(tree.terms):
            raise ValueError(f"TreeSHAP requires no oblique splits, got {len(tree.terms)} terms.")
        values = np.ascontiguousarray(values, np.float64)
        if values.ndim != 2 or len(values) != tree.node_count or not values.size:
            raise ValueError(f"values.shape={values.shape} must be ({tree.node_count}, n_scores).")
        self.n_features = tree.n_features
        self.first_score = first_score
        self.n_scores = values.shape[1]
        self.has_simple_routing = tree.mode != FRACTIONAL and not len(tree.surrogates)
        self.split_arrays = tree.split_arrays
        self.arrays = tree.branches, tree.surrogates
        self.base_values = TreeCompiler(self, tree, values).run()

    def __dealloc__(self):
        release(&self.program, sizeof(ShapProgram))

    @property
    def nbytes(self):
        cdef ShapProgram program = self.program
        size = program.splits.size + program.merges.size + program.lookups.size
        return size + program.entries.size + sum([array.nbytes for array in self.arrays])


@cython.final
cdef class TreeCompiler:
    """Traverses a tree depth first, with the means of completed subtrees on a stack."""

    cdef CompiledTree compiled
    cdef Tree tree
    cdef const double[:, ::1] values
    cdef CompilerStacks stacks
    cdef int32_t* feature_edges
    cdef Py_ssize_t depth
    cdef Py_ssize_t n_means
    cdef Py_ssize_t n_free_buffers
    cdef Py_ssize_t n_lookups
    cdef Py_ssize_t n_entries

    def __cinit__(self, CompiledTree compiled, Tree tree, values):
        self.compiled = compiled
        self.tree = tree
        self.values = values
        self.feature_edges = <int32_t*> reserve_zeroed(
            &self.stacks.feature_edges, tree.n_features * sizeof(int32_t)
        )
        (<PathFrame*> reserve_zeroed(&self.stacks.path, sizeof(PathFrame))).zero_fractions[0] = 1

    def __dealloc__(self):
        release(&self.stacks, sizeof(CompilerStacks))

    cdef object run(self):
        cdef CompiledTree compiled = self.compiled
        cdef const Node* root = self.tree.node_data
        cdef PathFrame* frame
        cdef Py_ssize_t side, score
        with nogil:
            self.enter_subtree(ChildRange(root, 0, root.n_children), 0)
            while self.depth:
                frame = self.get_frame(self.depth)
                side = frame.n_halves_started
                frame.n_halves_started += 1
                if side > HEAVY:
                    self.close_split()
                else:
                    self.feature_edges[self.get_split(self.depth).feature] = 2 * self.depth + side
                    self.enter_subtree(frame.halves[side], 2 * self.depth + side)
        trim(&compiled.program.splits, compiled.n_splits * sizeof(BinarySplit))
        trim(&compiled.program.merges, compiled.n_merges * sizeof(MeanMerge))
        cdef const SubtreeMean* means = <SubtreeMean*> self.stacks.means.data
        return np.array([means[score].value for score in range(compiled.n_scores)])

    cdef inline PathFrame* get_frame(self, Py_ssize_t depth) noexcept nogil:
        return <PathFrame*> self.stacks.path.data + depth

    cdef inline BinarySplit* get_split(self, Py_ssize_t depth) noexcept nogil:
        return <BinarySplit*> self.compiled.program.splits.data + self.get_frame(depth).split

    cdef double sum_weights(self, ChildRange children) noexcept nogil:
        cdef double weight = 0
        cdef Py_ssize_t child
        for child in range(children.first, children.end):
            weight += self.tree.node_data[children.node.first_child + child].weight
        return weight

    cdef int enter_subtree(self, ChildRange children, Py_ssize_t edge) except -1 nogil:
        cdef const Node* node
        while children.end - children.first == 1:
            node = self.tree.node_data + children.node.first_child + children.first
            children = ChildRange(node, 0, node.n_children)
        if children.end:
            return self.open_split(children, edge)
        cdef Py_ssize_t score, n_scores = self.compiled.n_scores
        cdef Py_ssize_t leaf = children.node - self.tree.node_data
        cdef SubtreeMean* means = <SubtreeMean*> reserve(
            &self.stacks.means, (self.n_means + n_scores) * sizeof(SubtreeMean)
        )
        for score in range(n_scores):
            means[self.n_means + score] = SubtreeMean(self.values[leaf, score], CONSTANT)
        self.n_means += n_scores
        return 0

    cdef int open_split(self, ChildRange children, Py_ssize_t edge) except -1 nogil:
        self.depth += 1
        reserve(&self.stacks.path, (self.depth + 1) * sizeof(PathFrame))
        reserve(&self.compiled.program.splits, (self.compiled.n_splits + 1) * sizeof(BinarySplit))
        cdef PathFrame* frame = self.get_frame(self.depth)
        frame.split = self.compiled.n_splits
        frame.n_halves_started = 0
        self.compiled.n_splits += 1
        self.compiled.depth = max(self.compiled.depth, self.depth)

        cdef BinarySplit* split = self.get_split(self.depth)
        split.depth = self.depth
        split.edge = edge
        split.feature = children.node.feature
        split.feature_edge = self.feature_edges[split.feature]
        split.n_merges = 0
        cdef const PathFrame* previous = self.get_frame(split.feature_edge // 2)
        split.zero_fraction = previous.zero_fractions[split.feature_edge % 2]
        frame.is_categorical = previous.is_categorical or children.node.n_branches > 0
        split.n_path_features = self.get_split(self.depth - 1).n_path_features if edge else 0
        if split.feature_edge:
            split.path_index = self.get_split(split.feature_edge // 2).path_index
        else:
            split.path_index = split.n_path_features
            split.n_path_features += 1
        self.compiled.n_path_features = max(self.compiled.n_path_features, split.n_path_features)
        if self.tree.mode == FRACTIONAL and previous.is_categorical:
            if children.end - children.first == children.node.n_children:
                self.compiled.has_fractional_rows = True
        return self.bisect_children(children, frame, split)

    cdef int bisect_children(
        self, ChildRange children, PathFrame* frame, BinarySplit* split
    ) except -1 nogil:
        """Divide the children between the split's two edges, and set its routing fields."""
        cdef const Node* node = children.node
        cdef int32_t middle = (children.first + children.end) // 2
        cdef ChildRange below = ChildRange(node, children.first, middle)
        cdef ChildRange above = ChildRange(node, middle, children.end)
        cdef double below_weight = self.sum_weights(below), above_weight = self.sum_weights(above)
        cdef double weight = below_weight + above_weight
        split.is_light_above = above_weight < below_weight
        frame.halves[LIGHT] = above if split.is_light_above else below
        frame.halves[HEAVY] = below if split.is_light_above else above
        split.weight_fraction = min(below_weight, above_weight) / weight if weight > 0 else 0
        frame.zero_fractions[LIGHT] = split.zero_fraction * split.weight_fraction
        frame.zero_fractions[HEAVY] = split.zero_fraction * (1 - split.weight_fraction)
        split.missing_fraction = (node.missing_child >= middle) == split.is_light_above
        if self.tree.mode == FRACTIONAL:
            split.missing_fraction = split.weight_fraction

        split.lookup = NO_LOOKUP
        split.threshold = middle - 0.5
        if children.end - children.first < node.n_children:
            split.lookup_depth = self.get_split(self.depth - 1).lookup_depth
        elif node.n_branches or node.n_surrogates:
            split.lookup_depth = self.depth
            split.lookup = self.add_lookup(node)
        else:
            split.lookup_depth = 0
            split.threshold = node.threshold
        return 0

    cdef Py_ssize_t add_lookup(self, const Node* node) except -1 nogil:
        cdef Py_ssize_t code, child, n_branches = node.n_branches, n_entries = 0
        cdef ShapProgram* program = &self.compiled.program
        if n_branches and not node.n_surrogates:
            # The last entry applies to all higher category codes.
            n_entries = self.tree.split_arrays.branches[node.first_branch + n_branches - 1].level
            n_entries += 2
        if n_entries > min(BASE_TABLE_SIZE + ENTRIES_PER_BRANCH * n_branches, MAX_TABLE_SIZE):
            n_entries = 0
        reserve(&program.entries, (self.n_entries + n_entries) * sizeof(float))
        for code in range(n_entries):
            child = route_value(node, self.tree.split_arrays.branches, code)
            (<float*> program.entries.data)[self.n_entries + code] = (
                NAN if child == UNKNOWN else child
            )
        reserve(&program.lookups, (self.n_lookups + 1) * sizeof(ChildLookup))
        (<ChildLookup*> program.lookups.data)[self.n_lookups] = ChildLookup(
            node[0], self.n_entries, n_entries
        )
        self.n_entries += n_entries
        self.n_lookups += 1
        return self.n_lookups - 1

    cdef int close_split(self) except -1 nogil:
        """Replace the means of the two subtrees on the stack by their merged means."""
        cdef Py_ssize_t score, n_scores = self.compiled.n_scores, n_merges = self.compiled.n_merges
        cdef Py_ssize_t index = self.get_frame(self.depth).split
        cdef BinarySplit* split = self.get_split(self.depth)
        self.n_means -= n_scores
        cdef SubtreeMean* heavy = <SubtreeMean*> self.stacks.means.data + self.n_means
        cdef SubtreeMean* light = heavy - n_scores
        cdef double difference
        for score in range(n_scores):
            if light[score].value != heavy[score].value or (
                max(light[score].buffer, heavy[score].buffer) != CONSTANT
            ):
                difference = light[score].value - heavy[score].value
                light[score] = SubtreeMean(
                    heavy[score].value + split.weight_fraction * difference,
                    self.add_merge(index, score, light[score], heavy[score]),
                )
        split.has_splits_below = self.compiled.n_splits > index + 1
        if self.compiled.n_merges == n_merges:
            self.compiled.n_splits = index
        self.feature_edges[split.feature] = split.feature_edge
        self.depth -= 1
        return 0

    cdef Py_ssize_t add_merge(
        self, Py_ssize_t split, Py_ssize_t score, SubtreeMean light, SubtreeMean heavy
    ) except -1 nogil:
        """Return the index of the result's buffer, which reuses an operand's if possible."""
        cdef ShapProgram* program = &self.compiled.program
        reserve(&program.merges, (self.compiled.n_merges + 1) * sizeof(MeanMerge))
        cdef MeanMerge* merge = <MeanMerge*> program.merges.data + self.compiled.n_merges
        self.compiled.n_merges += 1
        (<BinarySplit*> program.splits.data)[self.compiled.n_splits - 1].n_merges += 1
        merge.values[LIGHT], merge.values[HEAVY] = light.value, heavy.value
        merge.buffers[LIGHT], merge.buffers[HEAVY] = light.buffer, heavy.buffer
        merge.split = split
        merge.score = self.compiled.first_score + score
        merge.target = max(light.buffer, heavy.buffer)

        cdef int32_t* free_buffers = <int32_t*> reserve(
            &self.stacks.free_buffers, self.compiled.n_buffers * sizeof(int32_t)
        )
        if min(light.buffer, heavy.buffer) != CONSTANT:
            free_buffers[self.n_free_buffers] = min(light.buffer, heavy.buffer)
            self.n_free_buffers += 1
        elif merge.target == CONSTANT and self.n_free_buffers:
            self.n_free_buffers -= 1
            merge.target = free_buffers[self.n_free_buffers]
        elif merge.target == CONSTANT:
            merge.target = self.compiled.n_buffers
            self.compiled.n_buffers += 1
        return merge.target
