"""Isolates a call on a fitted estimator from a `fit` in another thread.

`set_fitted_attributes` replaces an estimator's `__dict__` and never modifies the previous one, so
an object that shares that dictionary keeps a consistent fitted state without a lock or a copy. A
public method that reads several fitted attributes starts with ``self = take_snapshot(self)``.
"""

cdef object create_instance = object.__new__


def take_snapshot(estimator, /):
    """Return an object of the same class that a later `fit` of `estimator` does not affect."""
    snapshot = create_instance(type(estimator))
    snapshot.__dict__ = estimator.__dict__
    return snapshot


cdef inline object get_fitted_tree(member):
    cdef dict attributes = member.__dict__
    return attributes.get("tree_") or attributes.get("compact_tree_")


cdef class TreeSnapshot:
    """The fitted trees of some estimators, to tell later whether any has been replaced."""

    cdef tuple trees

    def __cinit__(self, members):
        self.trees = tuple([get_fitted_tree(member) for member in members])

    def matches(self, members):
        if len(members) != len(self.trees):
            return False
        for index, member in enumerate(members):
            if get_fitted_tree(member) is not self.trees[index]:
                return False
        return True
