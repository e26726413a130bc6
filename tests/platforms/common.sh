# What the platform checks share. Each builds the extension in a folder of its own under build/, and tests a
# copy of the package there. $PYTHON is the Python of the test environment.
set -euo pipefail
shopt -s inherit_errexit

PYTHON=$(command -v "${PYTHON:?name the Python of the test environment in PYTHON}")
[[ $PYTHON == /* ]] || PYTHON=$PWD/$PYTHON
PATH=$(dirname "$PYTHON"):$PATH
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
unset REGARD_ISA

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# need PACKAGE COMMAND...: the command succeeds where the Debian package is installed.
need() {
  "${@:2}" &>/dev/null || fail "$1 is missing; on Debian: apt install $1"
}

# build FOLDER CMAKE_OPTION...: leaves the package, with that build of the extension, in FOLDER/site.
build() {
  need cmake cmake --version
  need ninja-build ninja --version
  cmake -S . -B "$1/cmake" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DREGARD_WERROR=ON \
    -DPython_EXECUTABLE="$PYTHON" -Dnanobind_DIR="$("$PYTHON" -m nanobind --cmake_dir)" "${@:2}"
  cmake --build "$1/cmake" --parallel "$(nproc)"
  rm -rf "$1/site"
  mkdir "$1/site"
  tar -c -C src --exclude='*.so' --exclude=__pycache__ regard | tar -x -C "$1/site"
  cp "$1"/cmake/_native*.so "$1/site/regard/kernels/_native.so"
}

# environment FOLDER: FOLDER/venv/bin/python imports FOLDER/site and the test environment's packages.
# PYTHONPATH would not do, because an editable install of regard outranks it.
environment() {
  "$PYTHON" -m venv --clear --without-pip "$1/venv"
  local packages='import sysconfig; print(sysconfig.get_path("platlib"))'
  printf '%s\n' "$1/site" "$("$PYTHON" -c "$packages")" >"$("$1/venv/bin/python" -c "$packages")/test.pth"
}

# expect FOLDER VARIANTS PYTHON_COMMAND...: that Python imports FOLDER's build, which offers just these.
expect() {
  local found
  found=$("${@:3}" -c 'from regard.kernels import _native; print(_native.__file__, *_native.variants())')
  [[ $found == "$1/site/regard/kernels/_native.so "$2 ]] || fail "expected $2 from $1, found $found"
}

# expect_private NM FOLDER: a variant's object file offers the linker its table of kernels and nothing else, and
# runs nothing on loading. Any other code, built with its flags, could reach a processor that lacks them.
expect_private() {
  local objects=("$2"/cmake/CMakeFiles/*.dir/native/kernels/{,attention/}variant.cpp.o) object symbols
  for object in "${objects[@]}"; do
    symbols=$("$1" --defined-only --demangle "$object" | awk '$2 ~ /[A-Zuvw]/ || /_GLOBAL__sub_I/' | cut -c18-)
    [[ $symbols =~ ^[DR]\ regard::[a-z0-9_]+$ ]] || fail "$object exports more than its table: $symbols"
  done
}
