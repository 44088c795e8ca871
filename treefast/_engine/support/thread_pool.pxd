ctypedef int (*Task)(void* context, Py_ssize_t index, int worker) except -1 nogil


cdef struct WorkerState:
    Py_ssize_t next_task  # the next index in this worker's queue
    Py_ssize_t is_asleep
    void* wake_lock       # held while the worker should sleep
    void* status_lock     # released by a background worker when it starts and when it exits
    char[96] padding      # prevents false sharing


cdef class ThreadPool:
    cdef readonly int size
    cdef ThreadPool parent
    cdef int n_started
    cdef WorkerState* states
    cdef object error
    cdef bint cancelled
    cdef bint shutdown_requested
    cdef double next_signal_check
    cdef Task task
    cdef void* context
    cdef Py_ssize_t n_tasks
    cdef Py_ssize_t phase   # odd while workers may join a run
    cdef Py_ssize_t n_busy  # background workers in the current run

    cdef int run(self, Task task, void* context, Py_ssize_t n_tasks) except -1 nogil
    cdef int check_interrupt(self, int worker) except -1 nogil
    cdef void _wait_for_change(
        self, int worker, Py_ssize_t* counter, Py_ssize_t previous
    ) noexcept nogil
    cdef void _wake(self, int worker) noexcept nogil
    cdef void _advance_phase(self) noexcept nogil
    cdef bint _wait_for_worker(self, int worker, long long microseconds) noexcept
    cdef int _run_queued_tasks(self, int worker) except -1 nogil
    cdef void _run_catching(self, Task step, int worker) noexcept nogil
    cdef void _store_error(self) noexcept with gil
    cdef int _raise_error(self) except -1 with gil
