"""The default precision on published language models, whose activations have outliers."""

from functools import cache

import numpy as np
import pytest

from regard.engine import EngineDecoder, Model
from regard.kernels import needs_headroom, variants
from regard.spec import open_checkpoint

# The fastest variant of each kind: the others of a kind get the same weights.
VARIANTS = list({needs_headroom(variant): variant for variant in reversed(variants())}.values())


@cache
def scores(name, precision, variant, text, windows):
    checkpoint = open_checkpoint(name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGARD_ISA", variant)
        decoder = EngineDecoder(Model(checkpoint, precision, 2, cache=False))
    targets = np.reshape(checkpoint.tokenizer.encode(text)[: windows * 256], (windows, 256)).tolist()
    decoder.join([[]] * windows)
    start = checkpoint.language().start_token
    return np.concatenate(decoder.score([[start, *row[:-1]] for row in targets], targets))


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_int8_costs_at_most_one_percent_of_perplexity(data, name, variant):
    text = (data / "longtext" / "alice29.txt").read_text()
    exact, rounded = scores(name, "float32", variants()[0], text, 48), scores(name, "int8", variant, text, 48)
    assert np.exp(exact.mean() - rounded.mean()) <= 1.01
