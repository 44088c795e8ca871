"""The queue of open nodes: a stack for depth-first growth, or a heap by priority."""

from libc.string cimport memcpy

from treefast._criterion cimport TIE_TOLERANCE
from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.support.memory cimport Buffer, reserve


cdef struct NodeQueue:
    Py_ssize_t length
    Py_ssize_t item_size
    bint is_heap
    Buffer memory


cdef inline OpenNode* get_queued_node(const NodeQueue* queue, Py_ssize_t index) noexcept nogil:
    return <OpenNode*> (queue.memory.data + index * queue.item_size)


cdef inline OpenNode* peek_node(const NodeQueue* queue) noexcept nogil:
    return get_queued_node(queue, 0 if queue.is_heap else queue.length - 1)


cdef inline bint has_higher_priority(
    const OpenNode* open_node, const OpenNode* other
) noexcept nogil:
    if abs(open_node.priority - other.priority) <= TIE_TOLERANCE * open_node.priority:
        return open_node.node < other.node
    return open_node.priority > other.priority


cdef inline OpenNode* stage_node(NodeQueue* queue, const OpenNode* template) except NULL nogil:
    """Copy `template` just past the end of the queue, where `push_staged_node` expects it."""
    reserve(&queue.memory, (queue.length + 2) * queue.item_size)
    return <OpenNode*> memcpy(get_queued_node(queue, queue.length), template, queue.item_size)


cdef inline void push_staged_node(NodeQueue* queue) noexcept nogil:
    cdef Py_ssize_t hole = queue.length
    cdef OpenNode* open_node = get_queued_node(queue, hole + 1)
    queue.length += 1
    if not queue.is_heap:
        return
    memcpy(open_node, get_queued_node(queue, hole), queue.item_size)
    while hole > 0 and has_higher_priority(open_node, get_queued_node(queue, (hole - 1) // 2)):
        memcpy(
            get_queued_node(queue, hole), get_queued_node(queue, (hole - 1) // 2), queue.item_size
        )
        hole = (hole - 1) // 2
    memcpy(get_queued_node(queue, hole), open_node, queue.item_size)


cdef inline void pop_node(NodeQueue* queue, OpenNode* target) noexcept nogil:
    cdef Py_ssize_t child, hole = 0
    memcpy(target, peek_node(queue), queue.item_size)
    queue.length -= 1
    if not queue.is_heap or queue.length == 0:
        return
    cdef OpenNode* last = get_queued_node(queue, queue.length)
    while 2 * hole + 1 < queue.length:
        child = 2 * hole + 1
        if child + 1 < queue.length:
            child += has_higher_priority(
                get_queued_node(queue, child + 1), get_queued_node(queue, child)
            )
        if not has_higher_priority(get_queued_node(queue, child), last):
            break
        memcpy(get_queued_node(queue, hole), get_queued_node(queue, child), queue.item_size)
        hole = child
    memcpy(get_queued_node(queue, hole), last, queue.item_size)
