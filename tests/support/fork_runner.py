"""Runs a function in a separate process, where it may signal, fork or limit memory."""

import gc
import multiprocessing
import os
import sys
import traceback
from unittest import mock

from tests.support.subprocess_runner import CHILD_ENVIRONMENT, TIMEOUT


def run_and_report(connection, function, arguments):
    """Send any errors to `connection`, including unraisable exceptions from noexcept kernels."""
    gc.freeze()  # Collections would otherwise visit, and so copy, every imported object.
    errors = []
    sys.unraisablehook = lambda ignored: errors.append(repr(ignored.exc_value))
    try:
        function(*arguments)
    except BaseException:
        errors.append(traceback.format_exc(limit=20))
    connection.send("\n".join(errors)[:10_000])


def run_forked(function, *arguments):
    # The fork server imports the libraries once for all cases.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.inputs.process_cases", "tests.inputs.estimator_cases"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=run_and_report, args=(sender, function, arguments))
    with receiver, sender, mock.patch.dict(os.environ, CHILD_ENVIRONMENT):
        process.start()
        process.join(TIMEOUT)
        process.kill()
        assert process.exitcode == 0, f"The process timed out or crashed: {process.exitcode=}"
        errors = receiver.recv()
    assert not errors, errors
