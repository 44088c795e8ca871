"""Compiles every Cython module of the engine."""

import gc
import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

# Collections take a tenth of Cython's time, and its syntax trees are nearly all still in use.
gc.set_threshold(200_000, 50, 50)

# Set here because a header in a .pyx does not reach the inline code of a .pxd.
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
}
# Fused multiply-adds would make a model depend on the processor that trained it.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
FLAGS += ["-Wno-unused", "-Wno-maybe-uninitialized", "-Wno-psabi"]
FLAGS += ["-Wno-unknown-warning-option", "-Wno-unused-command-line-argument"]  # For Clang.
LINK_FLAGS = []

SANITIZERS = {"address": "address,undefined,float-cast-overflow", "thread": "thread"}
if sanitizer := os.environ.get("TREEFAST_SANITIZE"):  # The build of `make sanitize`.
    if sanitizer == "address":
        DIRECTIVES |= {"boundscheck": True, "initializedcheck": True}
    LINK_FLAGS += [f"-fsanitize={SANITIZERS[sanitizer]}"]
    # Whether a finding ends the process is then left to the sanitizers' `halt_on_error`.
    FLAGS += [*LINK_FLAGS, "-fsanitize-recover=all", "-Og", "-g1", "-fno-omit-frame-pointer"]

# Cython's memoryview and function support is compiled once, here, instead of into every module.
SHARED_UTILITY_MODULE = "treefast._engine.support.cython_utility"


def make_extension(name, sources):
    return Extension(
        name,
        sources,
        include_dirs=[numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS,
        extra_link_args=LINK_FLAGS,
    )


extensions = [make_extension(SHARED_UTILITY_MODULE, ["build/cython_utility.c"])] + [
    make_extension(".".join(source.with_suffix("").parts), [source.as_posix()])
    # The largest first, so that no core is left with a long job at the end.
    for source in sorted(Path("treefast").rglob("*.pyx"), key=lambda path: -path.stat().st_size)
]
# Cython's worker processes import this file again.
if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            extensions,
            compiler_directives=DIRECTIVES,
            build_dir="build",
            nthreads=os.process_cpu_count(),
            shared_utility_qualified_name=SHARED_UTILITY_MODULE,
        ),
        options={"build_ext": {"parallel": os.process_cpu_count()}},
    )
