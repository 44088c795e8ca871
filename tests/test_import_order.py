"""Every import and cimport points down the layers of docs/architecture.md, with no cycle.

import-linter reads only Python files, so it cannot check the Cython modules.
"""

import re
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Lowest first. Packages on one line do not import each other.
ENGINE_LAYERS = [
    ["_engine.support", "_parallel", "_snapshot"],
    ["_criterion"],
    ["_engine.data"],
    ["_engine.model"],
    ["_tree"],
    ["_engine.growth", "_engine.objective", "_engine.predict"],
    ["_engine.hist", "_engine.presort"],
    ["_engine.split"],
    ["_splitter"],
    ["_engine.exact"],
]
IMPORT = re.compile(r"^\s*(?:from|c?import) treefast\.([\w.]+)", re.MULTILINE)


def read_layers():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    python_layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    return ENGINE_LAYERS + [re.split(r" [|:] ", layer) for layer in reversed(python_layers)]


def read_imports(pattern):
    """Map each module to the modules that it imports. A .pxd and its .pyx are one module."""
    imports = {}
    for path in (ROOT / "treefast").rglob(pattern):
        module = ".".join(path.relative_to(ROOT / "treefast").with_suffix("").parts)
        imports.setdefault(module, set()).update(IMPORT.findall(path.read_text()))
    return imports


def find_layer(module, layers):
    """Return the index of the module's layer, and its package in that layer."""
    return next(
        (index, package)
        for index, layer in enumerate(layers)
        for package in layer
        if f"{module}.".startswith(f"{package}.")
    )


def find_violations(imports):
    layers, violations = read_layers(), []
    for module, targets in imports.items():
        for target in targets:
            source_layer, target_layer = find_layer(module, layers), find_layer(target, layers)
            if source_layer != target_layer and target_layer[0] >= source_layer[0]:
                violations.append((module, target))
    return violations


@pytest.mark.parametrize("pattern", ["*.pyx", "*.pxd", "_engine/**/*.py"])
def test_modules_import_only_lower_layers(pattern):
    imports = read_imports(pattern)
    assert imports
    assert find_violations(imports) == []


def test_upward_and_sideways_imports_are_reported():
    upward, sideways = ("_engine.hist.a", "_splitter"), ("_engine.predict.a", "_engine.growth.b")
    imports = {module: {target, "_criterion"} for module, target in [upward, sideways]}
    assert find_violations(imports) == [upward, sideways]


def test_cython_modules_have_no_import_cycle():
    imports = read_imports("*.pyx")
    for module, targets in read_imports("*.pxd").items():
        imports.setdefault(module, set()).update(targets)
    assert set(TopologicalSorter(imports).static_order()) >= imports.keys()
