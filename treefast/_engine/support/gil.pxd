"""Releases the GIL around a `noexcept nogil` loop, unless the loop is too short to pay for it."""

from cpython.pystate cimport PyThreadState


cdef extern from "Python.h":
    PyThreadState* PyEval_SaveThread() nogil
    void PyEval_RestoreThread(PyThreadState* state) nogil


cdef enum:
    # If another thread takes the GIL, getting it back costs more than a loop over this many items.
    MIN_ITEMS_WITHOUT_GIL = 2048


cdef inline PyThreadState* release_gil(Py_ssize_t n_items) noexcept nogil:
    """The caller must hold the GIL, and pass the result to `restore_gil`."""
    return PyEval_SaveThread() if n_items >= MIN_ITEMS_WITHOUT_GIL else NULL


cdef inline void restore_gil(PyThreadState* state) noexcept nogil:
    if state != NULL:
        PyEval_RestoreThread(state)
