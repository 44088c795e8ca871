"""Checks that the installed treefast has the right files, and runs the README's example."""

import contextlib
import io
import re
from importlib import import_module, metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def check_files():
    """Exactly the Python files, type stubs and one library per Cython module are installed."""
    sources = [path.relative_to(ROOT) for path in (ROOT / "treefast").rglob("*")]
    expected = {str(path) for path in sources if path.suffix in (".py", ".pyi", ".typed")}
    expected |= {str(path.with_suffix(".so")) for path in sources if path.suffix == ".pyx"}
    installed = {
        re.sub(r"\.cpython-[\w-]+\.so$", ".so", str(path))
        for path in metadata.files("treefast")
        if path.suffix != ".pyc" and not path.parts[0].endswith(".dist-info")
    }
    expected.add("treefast/_engine/support/cython_utility.so")  # setup.py generates its source.
    assert installed == expected, f"Missing or unexpected files: {sorted(installed ^ expected)}"


def check_imports():
    """Every subpackage imports without optional dependencies."""
    for init in (ROOT / "treefast").glob("*/__init__.py"):
        module = import_module(f"treefast.{init.parent.name}")
        assert Path(module.__file__).resolve() != init, f"Imported the source file {init}."


def check_example():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    code, expected_output = re.search(
        r"```python\n(.*?)```\s*```text\n(.*?)```", readme, re.DOTALL
    ).groups()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, {})
    assert printed.getvalue().strip() == expected_output.strip(), printed.getvalue()


if __name__ == "__main__":
    check_files()
    check_imports()
    check_example()
