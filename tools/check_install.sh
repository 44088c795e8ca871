#!/usr/bin/env bash
# Installs the last commit from an sdist, a wheel built from it, and a git URL, under each Python
# named, and checks every installation. `make check-install` runs this with build and mypy on PATH.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

git clone --quiet "$repository" source
pyproject-build --quiet --sdist --outdir . source
sdist=$(echo treefast-*.tar.gz)

cat >user.py <<'END'
from typing import assert_type

from treefast import DecisionTreeClassifier, export_text

model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
assert_type(export_text(model), str)
assert_type(model.tree_.node_count, int)
DecisionTreeClassifier(max_depth="deep")  # type: ignore[arg-type]
END

for python in "$@"; do
    rm -rf venv wheel
    "$python" -m venv venv
    # Without the flag, pip would keep a built wheel and install that in place of its source.
    pip=(venv/bin/python -m pip --quiet --no-cache-dir)
    "${pip[@]}" wheel --no-deps --wheel-dir wheel "$sdist"
    for package in "$sdist" wheel/*.whl "git+file://$work/source"; do
        "${pip[@]}" install --no-compile "$package"
        venv/bin/python source/tools/check_installed.py
        [[ $package != *.whl ]] || mypy --strict --python-executable venv/bin/python user.py
        echo "$(venv/bin/python --version): $package works"
        "${pip[@]}" uninstall --yes treefast
    done
done
