"""Runs test cases in a new Python process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from treefast._engine.support.memory import IS_SANITIZED

needs_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="needs fork, /proc and address-space limits"
)
# ASan fails under RLIMIT_AS, quarantines freed memory (which looks like a leak), and may leave its
# allocator locked in a child that is forked while a thread exits.
needs_system_allocator = pytest.mark.skipif(IS_SANITIZED, reason="needs the system allocator")
TIMEOUT = 3600 if IS_SANITIZED else 120
# glibc gives each thread a malloc arena, and reserves 64 MB of address space for it. An arena then
# grows within that range, which RLIMIT_AS does not see. Imported libraries start such threads.
CHILD_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}


def run_python(*arguments, **variables):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | CHILD_ENVIRONMENT | variables,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert result.returncode == 0, result.stderr
    assert "Exception ignored" not in result.stderr
    return result


def run_process_case(function_name, estimator_names):
    run_python("-m", "tests.support.process_cases", function_name, *estimator_names)
