from functools import cache

import pytest

import regard


@pytest.fixture(scope="session")
def remembering(tmp_path_factory):
    """remembering(name) gives the folder of a small model with a memory, over bytes, and the model."""
    from memory_models import small
    from tiny_models import CHAT_TEMPLATE

    from regard.spec import GenerationSettings
    from regard.train.language.vocabulary import learn_vocabulary

    @cache
    def saved(name):
        folder, model = tmp_path_factory.mktemp(name), small(name, vocab_size=257)
        model.tokenizer = learn_vocabulary("bytes", [], 257)
        model.generation = GenerationSettings(start_token=0, end_tokens=(0,))
        model.save(folder)
        (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
        return folder, model

    return saved


@pytest.fixture(scope="session")
def generator(tiny, remembering):
    """generator(name) runs a tiny model of a published family, or a small one with a memory."""

    @cache
    def loaded(name, **options):
        folder, _ = (tiny if name in ("gpt2", "llama") else remembering)(name)
        return regard.Generator(folder, **{"precision": "float32", "threads": 1} | options)

    return loaded
