import re

import pytest

from regard.errors import RegardError


@pytest.fixture
def sides(make_pairs):
    return [list(side) for side in zip(*make_pairs(200), strict=True)]


@pytest.fixture
def read_sides(save, read):
    return lambda source, target: read(
        save("c.en", "\n".join(source)), save("c.de", "\n".join(target) + "\n")
    )


def test_200_lines_against_201_are_refused_before_anything_is_written(
    sides, save, aligned, prepared, tmp_path
):
    corpus = aligned(list(zip(*sides, strict=True)))
    sides[1].insert(49, "")
    save("train.de", "\n".join(sides[1]) + "\n")
    with pytest.raises(
        RegardError, match=r"train\.de has 201 lines but train\.en has 200; line 50 of train\.de is blank"
    ):
        prepared(corpus)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("line", [1, 50, 137, 200])
def test_a_missing_line_is_located_by_the_lengths_around_it(sides, read_sides, side, line):
    del sides[side][line - 1]
    with pytest.raises(RegardError, match=r"has 200 lines but .* has 199") as caught:
        read_sides(*sides)
    assert abs(int(re.search(r"near line (\d+)", str(caught.value))[1]) - line) <= 2


def test_blank_lines_that_shift_a_side_are_refused_though_the_counts_agree(sides, read_sides):
    sides[1].insert(49, "")
    sides[0].insert(150, "")
    with pytest.raises(RegardError, match=r"c\.de:50: this blank line seems to shift"):
        read_sides(*sides)


def test_missing_translations_shift_nothing(sides, read_sides):
    sides[1][49] = sides[0][150] = sides[0][70] = sides[1][70] = ""
    assert read_sides(*sides) == list(zip(*sides, strict=True))


def test_an_empty_file_is_named(save, read):
    with pytest.raises(RegardError, match=r"c\.en has 2 lines but c\.de has 0; c\.de is empty"):
        read(save("c.en", "a\nb\n"), save("c.de", ""))
