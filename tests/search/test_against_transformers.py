"""In float32, search gives the tokens of transformers' `generate`."""

import json

import numpy as np
import pytest
import torch
import transformers
from oracle import SENTENCES, load, our_search, their_search, until_end
from tiny_models import FAMILIES


def best(found):
    return [hypotheses[0].tokens for hypotheses in found]


def agreements(ours, theirs):
    return sum(a == b for a, b in zip(ours, theirs, strict=True))


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_on_a_hundred_real_sentences(tiny, news, family, beams):
    folder, reference = tiny(family)
    checkpoint, model = load(folder)
    sources = [checkpoint.tokenizer.encode(line) for line in news[:100]]
    ours = best(our_search(model, checkpoint.generation, sources, beams, 30))
    assert agreements(ours, their_search(reference, sources, beams, 30, batch_size=25)) >= 99
    assert len({tuple(tokens) for tokens in ours}) > 20


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize(
    ("name", "count", "least"),
    [
        ("google-t5/t5-small", 20, 20),
        pytest.param("google-t5/t5-small", 100, 99, marks=pytest.mark.slow),
        pytest.param("google/flan-t5-small", 100, 99, marks=pytest.mark.slow),
    ],
)
def test_published_t5_on_real_sentences(news, name, count, least, beams):
    checkpoint, model = load(name)
    task = checkpoint.translation("en", "de")
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).eval()
    sources = [checkpoint.tokenizer.encode(task.prefix + line) for line in news[:count]]
    ours = best(our_search(model, task.generation, sources, beams, 120, batch_size=32))
    assert agreements(ours, their_search(reference, sources, beams, 120, early_stopping=True)) >= least


@pytest.mark.slow
@pytest.mark.parametrize("beams", [1, 4])
def test_published_bart_on_a_hundred_real_sentences(news, beams):
    checkpoint, model = load("facebook/bart-large-cnn")
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained("facebook/bart-large-cnn").eval()
    sources = [checkpoint.tokenizer.encode(line) for line in news[:100]]
    ours = best(our_search(model, checkpoint.generation, sources, beams, 24, batch_size=16, min_tokens=9))
    assert agreements(ours, their_search(reference, sources, beams, 24, min_length=10)) >= 99


@pytest.mark.parametrize("length_penalty", [0.0, 1.0, 2.0])
@pytest.mark.parametrize("name", ["t5", "bart", pytest.param("google-t5/t5-small", marks=pytest.mark.slow)])
def test_fifty_paragraphs_with_no_repeated_trigram(tiny, data, name, length_penalty):
    if "/" in name:
        reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).eval()
    else:
        name, reference = tiny(name)
    checkpoint, model = load(name)
    with (data / "summaries" / "news_writer_summaries.jsonl").open(encoding="utf-8") as lines:
        paragraphs = [json.loads(line)["summaries"][0] for line in lines][:50]
    sources = [checkpoint.tokenizer.encode("summarize: " + paragraph) for paragraph in paragraphs]
    ours = our_search(
        model, checkpoint.generation, sources, 4, 50, 16, length_penalty=length_penalty, no_repeat_ngram=3
    )
    theirs = their_search(reference, sources, 4, 50, length_penalty=length_penalty, no_repeat_ngram_size=3)
    assert best(ours) == theirs


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("family", ["t5", "bart", "marian"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"early_stopping": True}, {"early_stopping": True}),
        ({"early_stopping": "never"}, {"early_stopping": "never"}),
        (
            {"early_stopping": "never", "length_penalty": -1.0},
            {"early_stopping": "never", "length_penalty": -1.0},
        ),
        ({"min_tokens": 11}, {"min_length": 12}),
        ({"no_repeat_ngram": 1}, {"no_repeat_ngram_size": 1}),
        (
            {"no_repeat_ngram": 2, "renormalize": True},
            {"no_repeat_ngram_size": 2, "renormalize_logits": True},
        ),
        ({"forced_first": 9}, {"forced_bos_token_id": 9}),
    ],
)
def test_each_setting(tiny, family, beams, ours, theirs):
    folder, reference = tiny(family)
    checkpoint, model = load(folder)
    sources = [checkpoint.tokenizer.encode(line) for line in SENTENCES]
    found = our_search(model, checkpoint.generation, sources, beams, 20, **ours)
    assert best(found) == their_search(reference, sources, beams, 20, **theirs)


@pytest.mark.parametrize("beams", [1, 3])
def test_banned_sequences(tiny, beams):
    folder, reference = tiny("t5")
    checkpoint, model = load(folder)
    sources = [checkpoint.tokenizer.encode(line) for line in SENTENCES]
    free = best(our_search(model, checkpoint.generation, sources, beams, 20))
    long = [tokens for tokens in free if len(tokens) >= 4]
    banned = (tuple(long[0][3:4]), tuple(long[1][1:3]), tuple(long[2][:3]))
    found = best(our_search(model, checkpoint.generation, sources, beams, 20, banned=banned))
    assert found != free
    assert found == their_search(reference, sources, beams, 20, bad_words_ids=[*map(list, banned)])


@pytest.mark.parametrize("family", FAMILIES)
def test_n_best_lists_and_their_scores(tiny, family):
    folder, reference = tiny(family)
    checkpoint, model = load(folder)
    sources = [checkpoint.tokenizer.encode(line) for line in SENTENCES]
    for source, found in zip(sources, our_search(model, checkpoint.generation, sources, 4, 20), strict=True):
        expected = reference.generate(
            torch.tensor([source]),
            num_beams=4,
            num_return_sequences=4,
            max_new_tokens=20,
            output_scores=True,
            return_dict_in_generate=True,
        )
        assert [h.tokens for h in found] == [until_end(reference, row) for row in expected.sequences]
        np.testing.assert_allclose([h.score for h in found], expected.sequences_scores, atol=1e-4)
