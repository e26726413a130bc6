"""`embed`, `neighbors` and `compare`, each in a process of its own."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest

import regard

RIVER, MONEY = "Sitting on a bank next to a river", "Thinking about my empty bank account"


def command(*arguments):
    return [sys.executable, "-m", "regard", *map(str, arguments), "--threads=1"]


def run(*arguments, stdin=b""):
    done = subprocess.run(command(*arguments), input=stdin, capture_output=True, timeout=120)
    return done.returncode, done.stdout, done.stderr.decode()


@pytest.fixture
def bert(tiny):
    return tiny("bert")[0]


def test_npy_goes_to_a_file_or_down_a_pipe_and_warnings_name_their_lines(bert, tmp_path):
    with pytest.warns(UserWarning, match="🦉"):
        expected = regard.Embedder(bert).embed(
            ["the dog", "", "an 🦉"], layer=1, pooling="max", normalize=True
        )
    flags, stdin = ["-m", bert, "--layer=1", "--pooling=max", "--normalize"], "the dog\n\nan 🦉\n".encode()
    status, output, errors = run("embed", *flags, "--format=npy", stdin=stdin)
    assert status == 0
    assert np.array_equal(np.load(io.BytesIO(output)), expected)
    assert errors.startswith("regard: warning: standard input:3: the model cannot read '🦉'")
    assert run("embed", *flags, "--strict", "-o", tmp_path / "out.npy", stdin=stdin)[:2] == (1, b"")
    assert (tmp_path / "out.npy").read_bytes() == output


def test_a_line_from_a_pipe_is_answered_before_the_next_comes(bert):
    with subprocess.Popen(
        command("embed", "-m", bert), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        for number in (1, 2):
            child.stdin.write(b"the dog\n")
            child.stdin.flush()
            assert json.loads(child.stdout.readline())["line"] == number
    assert child.returncode == 0


def test_vectors_are_not_appended_to_their_own_input(tmp_path):
    (path := tmp_path / "texts.txt").write_text("the dog\n")
    with path.open("ab") as output:
        done = subprocess.run(command("embed", path), stdout=output, stderr=subprocess.PIPE, timeout=120)
    assert (done.returncode, path.read_text()) == (2, "the dog\n")
    assert b"standard output: this is the input" in done.stderr


def test_a_missing_file_shows_before_the_model_is_looked_for(tmp_path):
    status, _, errors = run("embed", tmp_path / "absent.txt", "-m", tmp_path / "no-model")
    assert status == 2
    assert "absent.txt: cannot read: no such file" in errors


def test_tfidf_searches_the_lines_that_it_is_built_from():
    arguments, stdin = (
        ["neighbors", "red fox", "--among=-", "-m", "tfidf", "-n2"],
        b"blue sky\n\nred fox\nred sky\n",
    )
    assert run(*arguments, stdin=stdin)[1].decode().splitlines()[0] == " 1.000  3: red fox"
    assert [
        found["line"] for found in json.loads(run(*arguments, "--json", stdin=stdin)[1])["neighbors"]
    ] == [3, 4]


def test_compare_shows_one_static_vector_and_two_in_context_out_of_the_box():
    status, output, errors = run("compare", "--word", "bank", RIVER, MONEY)
    lines = output.decode().splitlines()
    assert (status, errors) == (0, "")
    assert lines[:2] == [
        "1  Sitting on a [bank] next to a river",
        "2  Thinking about my empty [bank] account",
    ]
    cosines = {line[:10].strip(): float(line.split()[-2]) for line in lines if "█" in line}
    assert list(cosines) == ["static", *(f"layer {layer}" for layer in range(7))]
    assert cosines["static"] == 1
    assert cosines["layer 6"] < 0.85
    assert lines[-1] == "Static: one vector for 2 sentences. In context: 2 vectors."


def test_compare_takes_several_models_and_sentences(bert):
    arguments = ["compare", "--word=bank", RIVER, MONEY, "a\x1b[2J bank", "-m", "onehot", "-m", bert]
    static, contextual = json.loads(run(*arguments, "--json")[1])["models"]
    assert [stage["vectors_differ"] for stage in static["stages"]] == [False]
    assert [stage["vectors_differ"] for stage in contextual["stages"]] == [False, True, True, True, True]
    shown = run(*arguments)[1].decode()
    assert "3  a\\x1b[2J [bank]" in shown
    assert f"{contextual['stages'][-1]['similarities'][1][2]:.3f}" in shown.splitlines()[-2]
