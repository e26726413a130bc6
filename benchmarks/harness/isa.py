"""With REGARD_ISA=avx2, holding the peers and the machine's peak to AVX2 as well."""

import os

from regard.kernels import choose_variant

# Each library's own switch: CTranslate2's, torch's, and those of oneDNN and MKL, which both of them call.
_ON_AVX2 = {
    "CT2_FORCE_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def held_to_avx2() -> bool:
    return bool(os.environ.get("REGARD_ISA")) and choose_variant() == "avx2"


def has_avx512() -> bool:
    return choose_variant().startswith("avx512")


def compiler_flags() -> list[str]:
    if choose_variant().endswith("amx"):
        return ["-DWITH_AMX", "-mamx-tile", "-mamx-int8", "-mamx-bf16"]
    return ["-mno-avx512f", "-mno-avxvnni"] if held_to_avx2() else []


def timed_environment() -> dict[str, str]:
    """The variables of a process that is timed. A passive OMP_WAIT_POLICY would slow the peers alone."""
    variables = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    return variables | _ON_AVX2 if held_to_avx2() else variables


def restriction() -> str:
    return (
        f"regard, the peak, and CTranslate2 and torch by {', '.join(_ON_AVX2)}. MKL heeds its switch only on "
        "Intel's processors. ONNX Runtime has none, and llama.cpp needs a build of its own."
    )
