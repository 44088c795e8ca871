"""Benchmarks of treefast against other libraries (peers). Run them with ``python -m bench``.

Each ``bench_*.py`` module times groups of cases with the ``measure_call`` fixture and defines
``TARGETS``. The report discovers both, so a new group needs only a new module.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
