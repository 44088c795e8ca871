#!/usr/bin/env bash
# Cross-compiles the engine for ARM64, and under emulation runs pytest with the given arguments and
# compares models with those of the native build. `make check-arm64` runs this with its Python on
# PATH. It needs micromamba and Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')
work=$PWD/build/arm64
prefix=$work/python
arm64_python=$prefix/bin/emulated-python

[[ -d $prefix ]] || micromamba create --quiet --yes --prefix "$prefix" \
    --platform linux-aarch64 --override-channels --channel conda-forge "python=$version"
# `-0` makes this wrapper `sys.executable`, so that child processes are emulated too.
cat >"$arm64_python" <<'END'
#!/bin/sh
exec qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu neoverse-n1 -0 "$0" "${0%/*}/python" "$@"
END
chmod +x "$arm64_python"

# Libraries have the native environment's versions, so that only the architecture differs.
python -m pip freeze --exclude-editable >"$work/versions.txt"
if ! cmp --silent "$work/versions.txt" "$prefix/versions.txt"; then
    python -m pip install --quiet --upgrade --constraint "$work/versions.txt" \
        --only-binary=:all: --platform=manylinux_2_{17..28}_aarch64 \
        --target "$prefix/lib/python$version/site-packages" \
        hypothesis narwhals pandas polars pyarrow pytest scikit-learn sqlglot tqdm
    cp "$work/versions.txt" "$prefix"
fi

# The modules' suffix names the architecture, so they are stored beside the native ones.
CC=${ARM64_CC:-aarch64-linux-gnu-gcc} CPPFLAGS="-I$prefix/include/python$version" \
    SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-aarch64-linux-gnu.so \
    python setup.py --quiet build_ext --inplace --build-temp "$work/temp" --build-lib "$work/lib"

"$arm64_python" -m pytest "$@"

python -m tests.support.model_digests >"$work/native_digests.txt"
"$arm64_python" -m tests.support.model_digests | diff "$work/native_digests.txt" -
echo "$(wc -l <"$work/native_digests.txt") models and their predictions have the native bits."
