"""The check of a built wheel. It needs no network, and no package beyond the base install."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from regard.kernels import variants

MODEL = Path(__file__).resolve().parents[1] / "fixtures" / "format_1"
TEXT = "one two fünf three\n"


def check(folder):
    def regard(*arguments, variant=""):
        settings = {"REGARD_CACHE": str(folder / "cache"), "REGARD_ISA": variant}
        command = [sys.executable, "-m", "regard", *arguments, "--model", MODEL]
        return subprocess.check_output(command, cwd=folder, env=os.environ | settings)

    def vector(variant, precision):
        return json.loads(regard("embed", "in.txt", "--precision", precision, variant=variant))["vector"]

    (folder / "in.txt").write_text(TEXT, "utf-8")
    assert len(variants()) > 1, "the wheel has no vector kernels for this processor"
    expected = vector("portable", "float32")
    for variant in variants():
        for precision, tolerance in (("float32", 1e-5), ("int8", 0.1)):
            np.testing.assert_allclose(vector(variant, precision), expected, atol=tolerance, err_msg=variant)

    # Replacing a file is where systems differ most.
    (folder / "out.txt").write_text("old", "utf-8")
    regard("translate", "in.txt", "--output", "out.txt")
    assert (folder / "out.txt").read_bytes() == regard("translate", "in.txt")
    assert b"<script" in regard("view", TEXT)
    print("checked:", *variants())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check(Path(name))
