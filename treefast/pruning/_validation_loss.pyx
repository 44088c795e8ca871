"""The loss that each node would have as a leaf, on the validation rows that reach it."""

from libc.math cimport fabs
from libc.stdint cimport int32_t

from treefast._criterion cimport compute_poisson_loss
from treefast._engine.data.feature_matrix cimport FeatureMatrix
from treefast._engine.model.node cimport FRACTIONAL, UNKNOWN, Node, route_row
from treefast._engine.support.size_checks cimport check_indices, check_range, check_size
from treefast._engine.support.thread_pool cimport ThreadPool
from treefast._tree cimport Tree

import numpy as np

cdef enum:
    NODES_BETWEEN_CHECKS = 1 << 16

cdef double MIN_POISSON_RATE = 1e-100  # keeps a Poisson deviance finite


cdef enum ValidationLossKind:
    MISCLASSIFICATION, SQUARED_ERROR, ABSOLUTE_ERROR, POISSON


cdef struct ValidationLoss:
    ValidationLossKind kind
    const double* costs  # true class x predicted class, or NULL
    Py_ssize_t n_classes
    double max_cost


cdef inline double compute_loss(
    const ValidationLoss* loss, double target, double prediction
) noexcept nogil:
    if loss.kind == SQUARED_ERROR:
        return (target - prediction) * (target - prediction)
    if loss.kind == ABSOLUTE_ERROR:
        return fabs(target - prediction)
    if loss.kind == POISSON:
        prediction = max(prediction, MIN_POISSON_RATE)
        return compute_poisson_loss(1, target - prediction, prediction)
    if loss.costs == NULL:
        return target != prediction
    if target >= loss.n_classes:
        return loss.max_cost
    return loss.costs[<Py_ssize_t> target * loss.n_classes + <Py_ssize_t> prediction]


def sum_losses(
    Tree tree not None,
    FeatureMatrix X not None,
    const Py_ssize_t[::1] rows not None,
    const double[:, ::1] targets not None,
    const double[::1] weights not None,
    const double[:, ::1] predictions not None,
    str loss_name,
    const double[:, ::1] costs,
    double unit,
):
    """Return each node's weighted sums of the loss and of its square, in multiples of `unit`.

    `targets` and `weights` are aligned with `rows`, and `predictions` with the nodes. Under
    ``missing="fractional"``, a row counts in each child by the fraction of it that goes there.
    """
    check_size("X.n_columns", X.n_columns, "tree.n_features", tree.n_features)
    check_size("targets.shape[0]", targets.shape[0], "rows.shape[0]", rows.shape[0])
    check_size("weights.shape[0]", weights.shape[0], "rows.shape[0]", rows.shape[0])
    check_size("predictions.shape[0]", predictions.shape[0], "tree.node_count", tree.node_count)
    check_size("targets.shape[1]", targets.shape[1], "predictions.shape[1]", predictions.shape[1])
    check_indices("rows", rows, X.n_rows)
    names = ["misclassification", "squared_error", "absolute_error", "poisson"]
    cdef ValidationLossKind kind = <ValidationLossKind> <int> names.index(loss_name)
    cdef ValidationLoss loss = ValidationLoss(kind, NULL, 0, 0)
    if costs is not None:
        check_size("costs.shape[1]", costs.shape[1], "costs.shape[0]", costs.shape[0])
        check_range("max(predictions)", int(np.max(predictions)), 0, costs.shape[1] - 1)
        loss = ValidationLoss(MISCLASSIFICATION, &costs[0, 0], len(costs), np.max(costs))
    cdef double[:, ::1] sums = np.zeros((tree.node_count, 2))
    cdef int32_t[::1] stack = np.empty(tree.n_leaves, np.int32)
    cdef double[::1] stack_weights = np.empty(tree.n_leaves)
    cdef Py_ssize_t position, index, child, output, stack_size, n_visited = 0
    cdef Py_ssize_t n_outputs = targets.shape[1]
    cdef const Node* nodes = tree.node_data
    cdef const Node* node
    cdef double weight, error
    cdef ThreadPool thread_pool
    with ThreadPool(1) as thread_pool, nogil:
        for position in range(rows.shape[0]):
            stack[0] = 0
            stack_weights[0] = weights[position]
            stack_size = 1
            while stack_size:
                stack_size -= 1
                index = stack[stack_size]
                weight = stack_weights[stack_size]
                error = 0
                for output in range(n_outputs):
                    error += compute_loss(
                        &loss, targets[position, output], predictions[index, output]
                    )
                error /= n_outputs * unit
                sums[index, 0] += weight * error
                sums[index, 1] += weight * error * error
                n_visited += 1
                if n_visited % NODES_BETWEEN_CHECKS == 0:
                    thread_pool.check_interrupt(0)

                node = nodes + index
                if node.n_children == 0:
                    continue
                child = route_row(node, tree.split_arrays, X.columns, rows[position])
                if child != UNKNOWN or tree.mode != FRACTIONAL:
                    child = node.missing_child if child == UNKNOWN else child
                    stack[stack_size] = node.first_child + child
                    stack_size += 1
                    continue
                for child in range(node.first_child, node.first_child + node.n_children):
                    stack[stack_size] = child
                    stack_weights[stack_size] = weight * (nodes[child].weight / node.weight)
                    stack_size += nodes[child].weight > 0
    return sums.base.T
