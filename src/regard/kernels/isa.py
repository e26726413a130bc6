"""Choosing the build of the kernels to run."""

import os
from functools import cache

from regard.errors import RegardError
from regard.kernels._native import variants


def instruction_set(variant: str) -> str:
    """A variant's name without its extension: avx512 for avx512-vnni."""
    return variant.partition("-")[0]


def choose_variant() -> str:
    """The fastest variant that the processor runs, within the instruction set that REGARD_ISA names."""
    return _fastest(os.environ.get("REGARD_ISA", ""))


@cache
def _fastest(setting: str) -> str:
    available, asked = variants(), setting.strip().lower()
    for variant in available:
        if asked in ("", variant, instruction_set(variant)):
            return variant
    choices = ", ".join(dict.fromkeys(map(instruction_set, available)))
    raise RegardError(f"REGARD_ISA is {asked!r}, which this processor does not run; use one of: {choices}")
