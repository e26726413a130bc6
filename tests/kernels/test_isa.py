import pytest

from regard.errors import RegardError
from regard.kernels import choose_variant, isa, variants


@pytest.fixture
def recent_x86(monkeypatch):
    names = ["avx512-bf16", "avx512-vnni", "avxvnni", "avx512-base", "avx2", "portable"]
    monkeypatch.setattr(isa, "variants", lambda: names)
    monkeypatch.setattr(isa, "_fastest", isa._fastest.__wrapped__)  # past the cache


def test_the_fastest_variant_is_the_default(monkeypatch):
    monkeypatch.delenv("REGARD_ISA", raising=False)
    assert choose_variant() == variants()[0]


@pytest.mark.parametrize("variant", variants())
def test_each_variant_can_be_forced(monkeypatch, variant):
    monkeypatch.setenv("REGARD_ISA", variant)
    assert choose_variant() == variant


@pytest.mark.usefixtures("recent_x86")
@pytest.mark.parametrize(
    ("asked", "chosen"), [("", "avx512-bf16"), ("avx512", "avx512-bf16"), (" AVX2 ", "avx2")]
)
def test_an_instruction_set_gives_its_fastest_variant(monkeypatch, asked, chosen):
    monkeypatch.setenv("REGARD_ISA", asked)
    assert choose_variant() == chosen


@pytest.mark.usefixtures("recent_x86")
@pytest.mark.parametrize("asked", ["neon", "avx"])
def test_one_that_the_processor_lacks_is_refused_with_the_choices(monkeypatch, asked):
    monkeypatch.setenv("REGARD_ISA", asked)
    with pytest.raises(RegardError, match=f"REGARD_ISA is '{asked}'.*avx512, avxvnni, avx2, portable$"):
        choose_variant()
