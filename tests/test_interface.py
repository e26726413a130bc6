"""What is public stays, is recorded in interface.txt, and is documented."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import public
import pytest

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/reference.md").read_text("utf-8")
PAGES = {page.name: page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md")}
MANUAL = "\n".join(PAGES.values())
TORCHS_OWN = {"forward", "reset_parameters"}  # the class's docstring tells of them


@pytest.fixture(scope="module")
def present():
    return public.present()


def test_nothing_public_has_gone_or_changed(present):
    assert public.breaks(public.recorded(), present) == []


def test_all_that_is_public_is_recorded(present):
    new = public.missing(present, public.recorded())
    assert new == [], "make these private, or promise them for good with `python tests/public.py`"


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        ({}, True),
        ({"f()": ["1: text, required"]}, True),
        ({"f()": ["1: text, required", "beams = 5"]}, True),
        ({"f()": ["text, required", "beams = 4"]}, True),
        ({"f()": ["1: text, required", "beams = 4", "seed, required"]}, True),
        ({"f()": ["1: text, required", "beams = 4", "seed = 0"]}, False),
        ({"f()": ["1: text = ''", "beams = 4"], "g()": ["1: x, required"]}, False),
    ],
)
def test_a_break_is_told_from_an_addition(new, is_break):
    assert bool(public.breaks({"f()": ["1: text, required", "beams = 4"]}, new)) == is_break


def test_every_name_and_member_has_a_docstring():
    lacking = []
    for name, thing in public.names():
        # A dataclass without a docstring is given its signature as one.
        if not thing.__doc__ or thing.__doc__.startswith(f"{name.rpartition('.')[2]}("):
            lacking.append(name)
        for short, member in public.members(thing).items() if inspect.isclass(thing) else ():
            if short not in TORCHS_OWN | public.PROTOCOLS and not inspect.getdoc(member):
                lacking.append(f"{name}.{short}")
    assert lacking == []


def test_the_reference_names_all_that_is_public(present):
    words = {name.rpartition(".")[2] for name, _ in public.names()}
    for _, thing in public.names():
        if inspect.isclass(thing):
            words |= public.members(thing).keys() - TORCHS_OWN - public.PROTOCOLS
            words |= {*public.fields(thing)} if thing.__name__ in public.RESULTS else set()
    words |= {name.removeprefix("regard ") for name, _ in public.commands()} - {"train", "memory"}
    words |= {entry.split()[1] for entry in present if re.match(r"[A-Z]+ /", entry)}
    words |= {*public.variables()}
    code = re.findall(r"`([^`]+)`", REFERENCE)
    unnamed = [
        word for word in words if not re.search(rf"(?<![\w/]){re.escape(word)}(?![\w/])", "\n".join(code))
    ]
    assert sorted(unnamed) == []


def test_the_manual_has_every_flag(present):
    flags = {
        (entry, line.split()[0].rstrip(","))
        for entry, lines in present.items()
        for line in lines
        if line.startswith("--")
    }
    assert sorted(pair for pair in flags if not re.search(rf"{pair[1]}(?![\w-])", MANUAL)) == []


def test_the_manual_or_a_docstring_has_every_parameter():
    manual, lacking = set(re.findall(r"\w+", MANUAL)), []
    for name, thing in public.names():
        if not callable(thing) or name.startswith("regard.nn.compat"):  # those are torch's
            continue
        functions = (
            [thing] if inspect.isfunction(thing) else [*filter(callable, public.members(thing).values())]
        )
        if (
            inspect.isclass(thing)
            and thing.__name__ not in public.RESULTS
            and not issubclass(thing, Exception)
        ):
            functions.append(thing)
        for function in functions:
            known = manual | set(re.findall(r"\w+", function.__doc__ or ""))
            own = (re.search(r"[a-z_]\w*", line)[0] for line in public.parameters(function))
            lacking += [f"{name}: {word}" for word in own if word not in known | {"_"}]
    assert lacking == []


def test_the_reference_links_to_pages_and_headings_that_exist():
    for page, anchor in re.findall(r"\]\(([\w-]+\.md)#?([\w-]*)\)", REFERENCE + PAGES["limits.md"]):
        headings = re.findall(r"^#+ (.*)", PAGES[page], re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)], page


def test_the_manual_and_the_examples_import_only_what_is_public():
    promised = {name for name, _ in public.names()} | {*public.MODULES}
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.py")):
        text = path.read_text("utf-8")
        used = set(re.findall(r"^ *import (regard[\w.]*)", text, re.MULTILINE))
        for module, listed in re.findall(r"^ *from (regard[\w.]*) import (\([^)]*\)|.*)", text, re.MULTILINE):
            used |= {f"{module}.{name}" for name in re.findall(r"(?:^|[,(])\s*(\w+)", listed)}
        assert used - promised == set(), path


def test_importing_and_asking_for_help_load_nothing_heavy():
    script = """
import sys
import regard, regard.train
from regard.cli.app import app, run
for command in ["", *app.commands]:
    assert run([*command.split(), "--help"]) == 0
print(*{name.partition(".")[0] for name in sys.modules}, file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    heavy = {"torch", "numpy", "tokenizers", "huggingface_hub", "fastapi", "starlette", "pydantic", "uvicorn"}
    assert "click" in done.stderr.split()
    assert heavy & {*done.stderr.split()} == set()
