#!/usr/bin/env bash
# The x86 variants that this processor may lack, on SIMDe; then the ordinary build on older processors.
source "$(dirname "$0")/common.sh"

if [[ $(uname -m) != x86_64 ]]; then
  echo "skipped: the x86 variants are checked on x86-64 only"
  exit
fi
need libsimde-dev c++ -E -x c++ -include simde/x86/avx512.h /dev/null
need qemu-user qemu-x86_64 --version

emulated=$PWD/build/avx512
build "$emulated" -DREGARD_EMULATE_AVX512=ON -DCMAKE_CXX_FLAGS_RELEASE=-O1  # SIMDe is slow to optimise
environment "$emulated"
expect "$emulated" "avx512-amx avx512-bf16 avx512-vnni avxvnni avx512-base avx2 portable" "$emulated/venv/bin/python"
"$emulated/venv/bin/python" -m pytest -q tests/kernels

ordinary=$PWD/build/x86
build "$ordinary"
environment "$ordinary"
expect_private nm "$ordinary"
# Left to choose under qemu, NumPy's OpenBLAS may use instructions that the emulated processor lacks.
export OPENBLAS_CORETYPE=Nehalem
expect "$ordinary" "avx2 portable" qemu-x86_64 -cpu Nehalem,+xsave,+avx,+avx2,+fma "$ordinary/venv/bin/python"
expect "$ordinary" portable qemu-x86_64 -cpu Nehalem,+xsave,+avx,+avx2 "$ordinary/venv/bin/python"
expect "$ordinary" portable qemu-x86_64 -cpu Nehalem "$ordinary/venv/bin/python"
qemu-x86_64 -cpu Nehalem "$ordinary/venv/bin/python" -m pytest -q tests/kernels \
  --ignore tests/kernels/test_threads.py
