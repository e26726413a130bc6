import random

import pytest

from regard.text.passages import split_passages


def words(text):
    return len(text.split())


def test_passages_hold_every_word_and_are_balanced_and_end_with_sentences():
    draw = random.Random(0)
    for count in range(1, 120, 7):
        sentences = [f"It {'goes ' * draw.randint(1, 15)}home." for _ in range(count)]
        text = "".join(sentence + draw.choice([" ", " ", "\n", "\n\n"]) for sentence in sentences)
        passages = split_passages(text, words, 100)
        assert " ".join(passages).split() == text.split()
        assert all(passage.endswith(".") and words(passage) <= 100 for passage in passages)
        assert len(passages) == 1 or min(map(words, passages)) >= 30


def test_a_paragraphs_end_is_preferred_and_a_wrapped_line_is_no_end():
    first, second = "One two\nthree four. " * 13, "Five six seven\neight. " * 17
    assert [*map(words, split_passages(f"{first}\r\n\r\n{second}", words, 100))] == [52, 68]


@pytest.mark.parametrize("unit", ["word ", "x", "猫在睡觉。", "Yes. ", "Hi\n\n"])
def test_ten_times_the_text_takes_ten_times_the_measuring(unit):
    def measured(count):
        seen = []
        passages = split_passages(unit * count, lambda text: seen.append(len(text)) or len(text), 200)
        assert max(map(len, passages)) <= 200
        assert "".join("".join(passages).split()) == unit.strip() * count
        return sum(seen)

    assert measured(20_000) < 12 * measured(2_000)
