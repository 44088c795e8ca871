"""The portable loops give the same models as the SIMD kernels."""

import pytest

from tests.support.model_digests import describe_models
from tests.support.subprocess_runner import run_python


@pytest.mark.slow
def test_the_portable_loops_give_the_same_bits():
    portable = run_python("-m", "tests.support.model_digests", TREEFAST_PORTABLE="1")
    assert portable.stdout.splitlines() == list(describe_models())
