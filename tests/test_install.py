"""What a new user meets first."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_a_missing_compiler_is_named(tmp_path):
    for tool in ("make", "find"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    done = subprocess.run(
        ["make", "demo"], cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "needs a C++17 compiler" in done.stderr


@pytest.mark.slow
def test_a_clean_install_is_small_and_translates(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    (packages,) = tmp_path.glob("lib/python*/site-packages")

    def megabytes():
        return sum(path.stat().st_size for path in packages.rglob("*") if path.is_file()) / 1e6

    empty = megabytes()
    subprocess.run([tmp_path / "bin/pip", "install", "--quiet", ROOT], check=True)
    print(f"installed: {megabytes() - empty:.0f} MB")
    assert megabytes() - empty < 150
    assert not [path for path in packages.iterdir() if path.name.startswith(("torch", "nvidia", "cuda"))]
    # SentencePiece's wheel has a private OpenMP runtime. We neither bundle nor call one.
    assert not list(packages.glob("regard*/**/lib*omp*"))
    (extension,) = packages.glob("regard/kernels/_native*.so")
    assert not re.search(rb"GOMP_|__kmpc_", extension.read_bytes())

    command = [tmp_path / "bin/regard", "translate", "--from", "en", "--to", "de"]
    assert subprocess.check_output(command, input="Thank you!", text=True) == "Vielen Dank!"
