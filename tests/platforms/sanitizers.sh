#!/usr/bin/env bash
# The tests of native code under AddressSanitizer and UBSan, and those about threads under ThreadSanitizer.
source "$(dirname "$0")/common.sh"

need g++ g++ --version

# sanitized SANITIZERS RUNTIME PYTEST_ARGUMENT...
sanitized() {
  local folder=$PWD/build/$2 runtime
  runtime=$(g++ -print-file-name="lib$2.so")
  need "libgcc-$(g++ -dumpversion)-dev" test -e "$runtime"
  build "$folder" -DCMAKE_CXX_COMPILER=g++ -DCMAKE_BUILD_TYPE=Sanitized \
    -DCMAKE_CXX_FLAGS="-O1 -g1 -fno-omit-frame-pointer -fsanitize=$1 -fno-sanitize-recover=all"
  environment "$folder"
  [[ $(nm -D "$folder/site/regard/kernels/_native.so") == *__$2_init* ]] || fail "$folder is not instrumented"

  # Python is not instrumented, so the runtime must come first, with the C++ library whose throws it watches.
  local python=(env LD_PRELOAD="$runtime $(g++ -print-file-name=libstdc++.so)" "$folder/venv/bin/python")
  expect "$folder" "*portable" "${python[@]}"
  # Capturing only Python's own output lets a sanitizer's report through when it ends the process.
  "${python[@]}" -m pytest -q --capture=sys "${@:3}"
}

# Python frees little at exit, and its own allocator would hide the ends of small objects.
export ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc
# Real models and long runs of real text are very slow here, and use no other kernels.
sanitized address,undefined,float-cast-overflow asan tests/kernels tests/engine tests/search \
  -k "not (published or real_sentences or paragraphs)"

# ThreadSanitizer cannot follow threads that start after a fork.
export TSAN_OPTIONS=halt_on_error=1 OPENBLAS_NUM_THREADS=1
sanitized thread tsan tests/kernels -k "threads and not fork"
