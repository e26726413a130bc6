#!/usr/bin/env bash
# The NEON variants: cross-compiled, and run under qemu on a processor with the dot product and on one without.
source "$(dirname "$0")/common.sh"

need g++-aarch64-linux-gnu aarch64-linux-gnu-g++ --version
need qemu-user qemu-aarch64 --version
need apt apt-get --version

folder=$PWD/build/neon
root=$folder/root

# Unpacks Debian's arm64 Python with all that it needs. With a state of its own, apt leaves the system alone.
fetch_python() {
  local state=$folder/apt package
  mkdir -p "$state"/{lists,archives}/partial "$root"
  touch "$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$state"
    -o Dir::State::status="$state/status" -o Dir::Cache="$state" -o Debug::NoLocking=1
    -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends python3 libpython3-dev libstdc++6
  for package in "$state"/archives/*.deb; do dpkg -x "$package" "$root"; done
  [[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
  rm -rf "$state"
  touch "$root/fetched"
}

[[ -e $root/fetched ]] || fetch_python
version=$(readlink "$root/usr/bin/python3")
version=${version#python}
[[ -d $folder/packages/numpy ]] || "$PYTHON" -m pip install --quiet --target "$folder/packages" \
  --platform manylinux_2_28_aarch64 --python-version "$version" --only-binary :all: numpy pytest

# With -0 this script becomes sys.executable, so the tests can start more emulated Pythons.
cat >"$folder/python" <<END
#!/bin/sh
export PYTHONHOME="$root/usr" PYTHONPATH="$folder/site:$folder/packages" OPENBLAS_NUM_THREADS=1
exec qemu-aarch64 -L "$root" -0 "\$0" "$root/usr/bin/python3" "\$@"
END
chmod +x "$folder/python"

build "$folder" --toolchain "$PWD/tests/platforms/aarch64.cmake" \
  -DPython_INCLUDE_DIR="$root/usr/include/python$version" -DCMAKE_CXX_FLAGS="-idirafter '$root/usr/include'"
expect_private aarch64-linux-gnu-nm "$folder"

# qemu 7.2 aborts when a thread starts after a fork, so those tests stay out.
export QEMU_CPU=neoverse-n1
expect "$folder" "neon-dot neon-base portable" "$folder/python"
"$folder/python" -m pytest -q tests/kernels -k "not fork"

export QEMU_CPU=cortex-a53
expect "$folder" "neon-base portable" "$folder/python"
"$folder/python" -m pytest -q tests/kernels -k "not fork and not portable"
