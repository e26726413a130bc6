"""`embed`, `neighbors` and `compare`. Only what concerns pipes takes a process of its own."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import regard
from regard.cli import app

RIVER, MONEY = "Sitting on a bank next to a river", "Thinking about my empty bank account"
STATIC = Path(__file__).parents[1] / "fixtures" / "format_1_word2vec"


def command(*arguments):
    return [sys.executable, "-m", "regard", *map(str, arguments), "--threads=1"]


@pytest.fixture
def run(tmp_path, monkeypatch, capfdbinary):
    """run(*arguments, stdin=b"") gives the status, the output and the messages."""
    monkeypatch.chdir(tmp_path)

    def ran(*arguments, stdin=b""):
        Path("stdin").write_bytes(stdin)
        with Path("stdin").open() as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            status = app.run([*map(str, arguments)])
        output, errors = capfdbinary.readouterr()
        return status, output, errors.decode()

    return ran


@pytest.fixture
def bert(tiny):
    return tiny("bert")[0]


def test_npy_goes_to_a_file_or_down_a_pipe_and_warnings_name_their_lines(bert, run, tmp_path):
    with pytest.warns(UserWarning, match="🦉"):
        expected = regard.Embedder(bert).embed(
            ["the dog", "", "an 🦉"], layer=1, pooling="max", normalize=True
        )
    flags, stdin = ["-m", bert, "--layer=1", "--pooling=max", "--normalize"], "the dog\n\nan 🦉\n".encode()
    done = subprocess.run(
        command("embed", *flags, "--format=npy"), input=stdin, capture_output=True, timeout=120
    )
    output, errors = done.stdout, done.stderr.decode()
    assert done.returncode == 0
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


def test_a_missing_file_shows_before_the_model_is_looked_for(run, tmp_path):
    status, _, errors = run("embed", tmp_path / "absent.txt", "-m", tmp_path / "no-model")
    assert status == 2
    assert "absent.txt: cannot read: no such file" in errors


def test_tfidf_searches_the_lines_that_it_is_built_from(run):
    arguments, stdin = (
        ["neighbors", "red fox", "--among=-", "-m", "tfidf", "-n2"],
        b"blue sky\n\nred fox\nred sky\n",
    )
    assert run(*arguments, stdin=stdin)[1].decode().splitlines()[0] == " 1.000  3: red fox"
    assert [
        found["line"] for found in json.loads(run(*arguments, "--json", stdin=stdin)[1])["neighbors"]
    ] == [3, 4]


def test_compare_shows_one_static_vector_and_two_in_context_out_of_the_box(run):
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


def test_compare_takes_several_models_and_sentences(bert, run):
    arguments = ["compare", "--word=bank", RIVER, MONEY, "a\x1b[2J bank", "-m", "onehot", "-m", bert]
    static, contextual = json.loads(run(*arguments, "--json")[1])["models"]
    assert [stage["vectors_differ"] for stage in static["stages"]] == [False]
    assert [stage["vectors_differ"] for stage in contextual["stages"]] == [False, True, True, True, True]
    shown = run(*arguments)[1].decode()
    assert "3  a\\x1b[2J [bank]" in shown
    assert f"{contextual['stages'][-1]['similarities'][1][2]:.3f}" in shown.splitlines()[-2]


def test_info_describes_a_static_folder_and_a_file_of_vectors(run):
    Path("glove.txt").write_text("bank 1 0 0\nriver 0 1 0\n")
    folder, file = (json.loads(run("info", model, "--json")[1]) for model in (STATIC, "glove.txt"))
    assert (folder["kind"], folder["method"], folder["width"]) == ("static", "word2vec", 4)
    assert (file["kind"], file["words"], file["width"]) == ("static", 2, 3)


@pytest.mark.parametrize(
    "arguments", ["translate - --from en --to de", "generate river", "view river -o a.html"]
)
def test_other_commands_say_what_a_static_model_is_for(arguments, run):
    status, _, errors = run(*arguments.split(), "-m", STATIC, stdin=b"river\n")
    assert status == 2
    assert "this is a static model" in errors
    assert "embed, compare and neighbors" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("embed -m glove.6B.100d.txt", "glove.6B.100d.txt: no such file of word vectors"),
        ("neighbors river -m vectors/news.bin.gz", "vectors/news.bin.gz: no such file of word vectors"),
        ("embed -m word2vec", "`regard train words --method word2vec`"),
        ("info tfidf", "`regard train words --method tfidf`"),
    ],
)
def test_an_absent_file_or_a_method_is_not_taken_for_a_hub_name(arguments, message, run):
    status, _, errors = run(*arguments.split())
    assert status == 2
    assert message in errors
