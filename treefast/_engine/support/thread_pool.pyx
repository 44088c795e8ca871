"""A thread pool that exists for the duration of one call.

OpenMP and long-lived pools both deadlock in a forked child process.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from cpython.time cimport monotonic
from libc.signal cimport SIGALRM, sighandler_t
from libc.string cimport memset

from treefast._engine.support.intrinsics cimport (
    exchange,
    fetch_add,
    load,
    load_flag,
    sched_yield,
    set_flag,
)
from treefast._engine.support.memory cimport allocate
from treefast._engine.support.size_checks cimport check_range

import signal
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec

# A private instance of `_thread`. gevent and eventlet patch the shared one to start greenlets,
# which cannot run while the calling thread is in a kernel.
_native_thread = module_from_spec(BuiltinImporter.find_spec("_thread"))
BuiltinImporter.exec_module(_native_thread)


cdef extern from "pythread.h":
    bint PyThread_acquire_lock_timed(void* lock, long long microseconds, int interruptible) nogil


cdef extern from "Python.h":
    bint PyGILState_Check() nogil
    sighandler_t PyOS_setsig(int signal_number, sighandler_t handler)


cdef double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.05
# An idle worker polls for tasks, because waking it takes longer than splitting a small node. It
# spins at first, then yields its core between polls, and finally sleeps.
cdef double SECONDS_TO_SPIN = 5e-6
cdef double SECONDS_BEFORE_SLEEP = 300e-6

# The state of `sample_parallelism`. `sample_counts` is NULL outside it.
cdef Py_ssize_t* sample_counts = NULL
cdef Py_ssize_t parallelism = 1, max_parallelism = 1


cdef void record_sample(int signal_number) noexcept nogil:
    if sample_counts != NULL:
        sample_counts[1 if PyGILState_Check() else parallelism] += 1


def sample_parallelism(function, Py_ssize_t[::1] counts not None, double interval):
    """For benchmarks: call `function` in the main thread, with pools that start no workers.

    Every `interval` seconds, increment `counts[k]`, where k is the number of threads that could
    have been working: 1 under the GIL or outside a pool's tasks, and at most `len(counts) - 1`.
    """
    global sample_counts, max_parallelism
    check_range("len(counts)", len(counts), 2, PY_SSIZE_T_MAX)
    cdef sighandler_t previous_handler = PyOS_setsig(SIGALRM, record_sample)
    sample_counts, max_parallelism = &counts[0], len(counts) - 1
    previous_timer = signal.setitimer(signal.ITIMER_REAL, interval, interval)
    try:
        return function()
    finally:
        signal.setitimer(signal.ITIMER_REAL, *previous_timer)
        PyOS_setsig(SIGALRM, previous_handler)
        sample_counts = NULL


cdef int run_sampled(Task task, void* context, Py_ssize_t n_tasks, int size) except -1 nogil:
    global parallelism
    cdef Py_ssize_t index, outer_parallelism = parallelism
    parallelism = min(parallelism * min(n_tasks, size), max_parallelism)
    try:
        for index in range(n_tasks):
            task(context, index, index % size)
    finally:
        parallelism = outer_parallelism
    return 0


class _Cancelled(Exception):
    """Unwinds a worker after another one has failed."""


cdef int raise_cancelled() except -1 with gil:
    raise _Cancelled


cdef int check_signals() except -1 with gil:
    return PyErr_CheckSignals()


cdef int call_python(void* function, Py_ssize_t index, int worker) except -1 nogil:
    with gil:
        (<object> function)(index, worker)
    return 0


cdef int run_queued_tasks(void* thread_pool, Py_ssize_t unused, int worker) except -1 nogil:
    return (<ThreadPool> thread_pool)._run_queued_tasks(worker)


cdef int check_pool_interrupt(void* thread_pool, Py_ssize_t unused, int worker) except -1 nogil:
    return (<ThreadPool> thread_pool).check_interrupt(worker)


cdef int raise_pending() except -1:
    return -1


ctypedef int (*UncheckedTask)(void* context, Py_ssize_t index, int worker) noexcept nogil


cdef class ThreadPool:
    """The calling thread (worker 0) and `size - 1` background workers. Use it in a `with` block.

    A pool that runs inside a task of another pool, its `parent`, is cancelled with it. Task k is
    queued for worker `k % size`, whose cache holds the data of the previous run. Idle workers steal
    from the other queues, so a run never waits for a worker that has not started a task.
    """

    def __cinit__(self, int size, ThreadPool parent=None):
        cdef WorkerState* state
        cdef int worker
        self.parent = parent
        self.n_started = 1
        self.states = <WorkerState*> allocate(size * sizeof(WorkerState))
        memset(self.states, 0, size * sizeof(WorkerState))
        self.size = size
        for worker in range(size if size > 1 else 0):
            state = self.states + worker
            state.wake_lock = PyThread_allocate_lock()
            state.status_lock = PyThread_allocate_lock()
            if state.wake_lock == NULL or state.status_lock == NULL:
                raise MemoryError(f"Unable to allocate the locks of {size} threads.")
            PyThread_acquire_lock(state.wake_lock, NOWAIT_LOCK)
            PyThread_acquire_lock(state.status_lock, NOWAIT_LOCK)

    def __dealloc__(self):
        for worker in range(self.size):
            if self.states[worker].wake_lock != NULL:
                PyThread_free_lock(self.states[worker].wake_lock)
            if self.states[worker].status_lock != NULL:
                PyThread_free_lock(self.states[worker].status_lock)
        PyMem_RawFree(self.states)

    def __enter__(self):
        # threading.Thread would wait forever for a thread that ran out of memory while starting.
        # Here the threads that did start run all the tasks.
        self.next_signal_check = monotonic() + SECONDS_BETWEEN_SIGNAL_CHECKS
        for worker in range(1, self.size if sample_counts == NULL else 1):
            try:
                _native_thread.start_new_thread(self._run_worker, (worker,))
            except (RuntimeError, MemoryError):
                break
            if not self._wait_for_worker(worker, 2_000_000):
                break
            self.n_started += 1
        return self

    def __exit__(self, *exception):
        set_flag(&self.shutdown_requested)
        self._advance_phase()
        for worker in range(1, self.n_started):
            while not self._wait_for_worker(worker, 1_000_000):
                pass

    cdef bint _wait_for_worker(self, int worker, long long microseconds) noexcept:
        with nogil:
            return PyThread_acquire_lock_timed(self.states[worker].status_lock, microseconds, 0)

    def for_each(self, function, Py_ssize_t n_tasks):
        """Call `function(index, worker)` for every index below `n_tasks`."""
        with nogil:
            self.run(call_python, <void*> function, n_tasks)

    cdef int run(self, Task task, void* context, Py_ssize_t n_tasks) except -1 nogil:
        """Call `task` for every index below `n_tasks`.

        The caller must be worker 0, outside any task, and must not hold the GIL.
        """
        cdef Py_ssize_t index, n_busy
        if self.size == 1 or n_tasks == 1:
            for index in range(n_tasks):
                self.check_interrupt(0)
                task(context, index, 0)
            return 0
        if sample_counts != NULL:
            return run_sampled(task, context, n_tasks, self.size)
        self.task = task
        self.context = context
        self.n_tasks = n_tasks
        for index in range(self.size):
            self.states[index].next_task = index
        self._advance_phase()
        self._run_catching(run_queued_tasks, 0)
        fetch_add(&self.phase, 1)
        # An error must not propagate while a worker still uses the caller's memory.
        n_busy = load(&self.n_busy)
        while n_busy:
            self._wait_for_change(0, &self.n_busy, n_busy)
            n_busy = load(&self.n_busy)
            if n_busy:
                self._run_catching(check_pool_interrupt, 0)
        return self._raise_error() if load_flag(&self.cancelled) else 0

    cdef int check_interrupt(self, int worker) except -1 nogil:
        """Raise if the user pressed Ctrl-C or another worker failed."""
        if load_flag(&self.cancelled) or (
            self.parent is not None and load_flag(&self.parent.cancelled)
        ):
            raise_cancelled()
        if worker == 0 and monotonic() > self.next_signal_check:
            check_signals()
            self.next_signal_check = monotonic() + SECONDS_BETWEEN_SIGNAL_CHECKS
        return 0

    cdef void _wait_for_change(
        self, int worker, Py_ssize_t* counter, Py_ssize_t previous
    ) noexcept nogil:
        """Wait until `counter` differs from `previous`, or a timeout. Its writer calls `_wake`."""
        cdef WorkerState* state = self.states + worker
        cdef double waited = 0, start = monotonic()
        while waited < SECONDS_BEFORE_SLEEP:
            if load(counter) != previous:
                return
            if worker and waited > SECONDS_TO_SPIN:
                sched_yield()
            waited = monotonic() - start
        exchange(&state.is_asleep, True)
        if load(counter) == previous and PyThread_acquire_lock_timed(state.wake_lock, 50_000, 0):
            return
        if not exchange(&state.is_asleep, False):  # `_wake` is about to release the lock.
            PyThread_acquire_lock(state.wake_lock, WAIT_LOCK)

    cdef void _wake(self, int worker) noexcept nogil:
        cdef WorkerState* state = self.states + worker
        if load(&state.is_asleep) and exchange(&state.is_asleep, False):
            PyThread_release_lock(state.wake_lock)

    cdef void _advance_phase(self) noexcept nogil:
        cdef int worker
        fetch_add(&self.phase, 1)
        for worker in range(1, self.size):
            self._wake(worker)

    cdef int _run_queued_tasks(self, int worker) except -1 nogil:
        cdef Py_ssize_t index, offset
        cdef WorkerState* state
        for offset in range(self.size):
            state = self.states + (worker + offset) % self.size
            while load(&state.next_task) < self.n_tasks:
                index = fetch_add(&state.next_task, self.size)
                if index < self.n_tasks:
                    self.check_interrupt(worker)
                    self.task(self.context, index, worker)
        return 0

    cdef void _run_catching(self, Task step, int worker) noexcept nogil:
        """Store any exception that `step` raises. The GIL is acquired only in that case."""
        if (<UncheckedTask> <void*> step)(<void*> self, 0, worker) < 0:
            self._store_error()

    cdef void _store_error(self) noexcept with gil:
        try:
            raise_pending()
        except BaseException as error:
            with cython.critical_section(self):
                if self.error is None:
                    self.error = error
        set_flag(&self.cancelled)

    cdef int _raise_error(self) except -1 with gil:
        try:
            raise _Cancelled if self.error is None else self.error
        finally:
            self.error = None

    def _run_worker(self, int worker):
        cdef Py_ssize_t phase, finished_phase = 0
        with nogil:
            PyThread_release_lock(self.states[worker].status_lock)
            phase = load(&self.phase)
            while not load_flag(&self.shutdown_requested):
                if phase % 2 and phase != finished_phase:
                    fetch_add(&self.n_busy, 1)
                    if load(&self.phase) == phase and not load_flag(&self.shutdown_requested):
                        self._run_catching(run_queued_tasks, worker)
                    fetch_add(&self.n_busy, -1)
                    self._wake(0)
                    finished_phase = phase
                self._wait_for_change(worker, &self.phase, phase)
                phase = load(&self.phase)
        PyThread_release_lock(self.states[worker].status_lock)
