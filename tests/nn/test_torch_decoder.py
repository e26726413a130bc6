"""torch's side of the search protocol, held to the engine's."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pytest
from oracle import load
from own_models import small

from regard import RegardError, nn
from regard.engine import EngineDecoder
from regard.nn.models.decoder import TorchDecoder


def ids(values):
    return np.array(values, np.int32)


def assert_same_step(decoders, tokens, **options):
    ours, engines = (asdict(decoder.step(ids(tokens), **options)) for decoder in decoders)
    for name, expected in engines.items():
        if expected is None:
            assert ours[name] is None
        else:
            np.testing.assert_allclose(ours[name], expected, atol=2e-4, rtol=0, err_msg=name, strict=True)


@pytest.mark.parametrize("family", ["t5", "bart", "marian"])
def test_rows_that_join_fork_and_leave_get_what_the_engine_gives(tiny, family):
    folder, rng, rows = tiny(family)[0], np.random.default_rng(0), 0
    decoders = TorchDecoder(nn.load(folder)), EngineDecoder(load(folder)[1])
    for number in range(50):
        while not rows or rng.random() < 0.25:
            sources = [rng.integers(4, 150, rng.integers(1, 40)).tolist() for _ in range(rng.integers(1, 4))]
            rows += len(sources)
            for decoder in decoders:
                decoder.join(sources)
        if number % 7 != 3:  # sometimes rows move before their first step
            lists = {name: ids(rng.integers(-20, 150, (rows, 30)).clip(-1)) for name in ("banned", "named")}
            options = {"renormalize": number % 2 == 0, "logits": True, "attention": True, **lists}
            assert_same_step(decoders, rng.integers(4, 150, rows), k=3, **options if number % 3 else {})
        kept = np.sort(np.append(0, rng.integers(0, rows, rng.integers(0, 9))))[: 0 if number == 35 else None]
        rows = len(kept)
        for decoder in decoders:
            decoder.keep(kept)


@pytest.mark.parametrize("renormalize", [False, True])
@pytest.mark.parametrize("k", [2, 15])
def test_ties_and_too_few_tokens_are_treated_as_on_the_engine(tmp_path, k, renormalize):
    model = small(tied_output=False, output_bias=True)
    model.output.weight.data.zero_()
    model.output.bias.data.zero_()[[3, 7, 8, 12]] = 1
    model.save(tmp_path)
    decoders = TorchDecoder(model), EngineDecoder(load(tmp_path)[1])
    for decoder in decoders:
        decoder.join([[1, 2], [3], [4]])
    banned = ids([[3] + [-1] * 12, [*range(12), -1], range(13)])
    assert_same_step(decoders, [0, 0, 0], k=k, banned=banned, renormalize=renormalize)


def test_threads_that_share_a_model_get_their_own_weights():
    model = small()

    def run(length):
        decoder = TorchDecoder(model)
        decoder.join([list(range(length))])
        return [decoder.step(ids([token]), k=1, attention=True).cross_attention for token in range(10)]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(run, range(2, 8))), list(map(run, range(2, 8))))


def test_weights_that_overflow_are_an_error_not_an_answer():
    model = small()
    for weight in model.decoder.layers[0].feed_forward.parameters():
        weight.data *= 1e30
    decoder = TorchDecoder(model)
    decoder.join([[5, 6]])
    with pytest.raises(RegardError, match="overflow"):
        decoder.step(ids([2]), k=1)


def test_a_model_in_training_is_not_searched():
    with pytest.raises(RegardError, match="eval mode"):
        TorchDecoder(small().train())
