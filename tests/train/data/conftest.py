import random

import pytest

from regard.train.data import Corpus, DataSettings, prepare, texts_of

WORDS = {
    "the": "die", "girl": "Mädchen", "dog": "Hund", "street": "Straße", "green": "grün", "runs": "läuft",
    "over": "über", "and": "und", "small": "klein", "bridge": "Brücke", "sees": "sieht", "water": "Wasser",
}  # fmt: skip


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make_pairs():
    """make_pairs(count) gives distinct clean pairs of many lengths."""

    def make(count, seed=0):
        rng, pairs = random.Random(seed), {}
        while len(pairs) < count:
            words = rng.choices(list(WORDS), k=rng.randint(4, 20))
            pairs[" ".join(words) + "."] = " ".join(map(WORDS.get, words)) + "."
        return list(pairs.items())

    return make


@pytest.fixture
def save(tmp_path):
    """save(name, text or bytes) gives the name."""

    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def aligned(save):
    """aligned(pairs) gives a corpus of two files."""

    def write(pairs, name="train", ending="\n", weight=1.0):
        sides = ("".join(pair[side] + ending for pair in pairs) for side in range(2))
        return Corpus(tuple(map(save, (f"{name}.en", f"{name}.de"), sides)), weight)

    return write


@pytest.fixture
def read():
    """read(*paths) gives the pairs as training sees them before cleaning."""

    def pairs(*paths, source="en", target="de", **settings):
        texts = list(texts_of([Corpus(paths)], source, target, DataSettings(**settings)))
        return list(zip(texts[::2], texts[1::2], strict=True))

    return pairs


@pytest.fixture
def prepared(tmp_path):
    """prepared(*corpora) prepares English to German, with `settings` as a dict."""

    def run(*corpora, valid=None, folder="data", settings=None, **options):
        chosen = DataSettings(**{"vocab_size": 300, **(settings or {})})
        return prepare(
            corpora, valid, source="en", target="de", settings=chosen, folder=tmp_path / folder, **options
        )

    return run


@pytest.fixture
def decoded():
    """decoded(tokenizer, batches) gives the texts of their pairs."""

    def texts(tokenizer, ids, lengths):
        return [
            tokenizer.decode(ids[end - n : end]) for n, end in zip(lengths, lengths.cumsum(), strict=True)
        ]

    return lambda tokenizer, batches: [
        pair
        for batch in batches
        for pair in zip(
            texts(tokenizer, batch.source, batch.source_lengths),
            texts(tokenizer, batch.target, batch.target_lengths),
            strict=True,
        )
    ]
