import math
from dataclasses import replace

import pytest
import torch
from own_models import STACK, STYLES, ids, small
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from regard import RegardError, nn


@pytest.mark.parametrize("absent", [{}, {"encoder": None}, {"decoder": None}])
@pytest.mark.parametrize("positions", STYLES)
def test_the_weights_are_those_of_the_config_and_each_gets_a_gradient(positions, absent):
    model = small(positions, **absent)
    assert {name: w.shape for name, w in model.state_dict().items()} == model.config.weight_shapes()
    model(*[ids(2, 5)] * len(model.config.stacks)).square().sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_base_is_the_model_of_the_paper():
    config = nn.TransformerConfig.preset("base")
    layers = sum(math.prod(shape) for name, shape in config.weight_shapes().items() if ".layers." in name)
    assert layers == 44_138_496
    assert sum(map(math.prod, config.weight_shapes().values())) == layers + 37_000 * 512
    assert (config.max_positions, config.dropout, config.decoder.heads) == (512, 0.1, 8)


def test_base_computes_what_torchs_transformer_does():
    stack = replace(STACK, head_width=4)
    config = nn.TransformerConfig.preset("base", vocab_size=13, width=16, encoder=stack, decoder=stack)
    model, theirs = nn.Transformer(config).eval(), torch.nn.Transformer(16, 4, 2, 2, 20, 0, batch_first=True)
    theirs.encoder.norm = theirs.decoder.norm = None
    for layer, twin in zip(
        [*model.encoder.layers, *model.decoder.layers],
        [*theirs.encoder.layers, *theirs.decoder.layers],
        strict=True,
    ):
        twin.linear1, twin.linear2 = layer.feed_forward.up, layer.feed_forward.down
        for ours, name in (("self_attention", "self_attn"), ("cross_attention", "multihead_attn")):
            if part := getattr(layer, ours, None):
                getattr(twin, name).in_proj_weight.data = torch.cat(
                    [part.query.weight, part.key.weight, part.value.weight]
                )
                getattr(twin, name).out_proj = part.output
    source, target, embedding = ids(2, 6), ids(2, 6, seed=1), model.embedding.weight
    inputs = (nn.SinusoidalPositions(16)(4 * embedding[tokens]) for tokens in (source, target))
    expected = theirs(*inputs, tgt_mask=theirs.generate_square_subsequent_mask(6)) @ embedding.T
    assert_close(model(source, target), expected)


@pytest.mark.parametrize(
    "changes", [{}, {"tied_output": False}, {"output_scale": 0.1, "scale_scores": False}]
)
def test_a_new_model_has_logits_of_unit_size_and_attends_broadly(changes):
    torch.manual_seed(0)
    stack = nn.StackConfig(layers=2, heads=2, head_width=64, feed_forward=64)
    config = nn.TransformerConfig.preset("base", vocab_size=999, width=128, encoder=stack, decoder=stack)
    model = nn.Transformer(replace(config, **changes, norm_place="pre"))
    with nn.record_attention(model.encoder) as recorded:
        assert 0.8 < model(*torch.randint(999, (2, 4, 20))).std() < 1.25
    assert all(weights.amax(-1).mean() < 0.3 for (weights,) in recorded.values())


@pytest.mark.parametrize("positions", STYLES)
@torch.no_grad()
def test_padded_and_packed_sequences_get_what_they_get_alone(positions):
    model = small(positions)
    pairs = [(ids(s, seed=s), ids(t, seed=t)) for s, t in ((20, 3), (1, 24), (9, 7), (4, 1))]
    alone = [model(source[None], target[None])[0] for source, target in pairs]
    sources, targets = zip(*pairs, strict=True)

    def padded(rows):
        # The padding runs past the model's positions.
        return torch.stack([torch.nn.functional.pad(row, (0, 60 - len(row)), value=5) for row in rows])

    def lengths(rows):
        return [len(row) for row in rows]

    logits = model(
        padded(sources), padded(targets), lengths=lengths(sources), target_lengths=lengths(targets)
    )
    assert_close([row[: len(expected)] for row, expected in zip(logits, alone, strict=True)], alone)

    inputs = (torch.cat(sources)[None], torch.cat(targets)[None])
    assert_close(model(*inputs, packed=lengths(sources), target_packed=lengths(targets))[0], torch.cat(alone))

    source, target = (padded([torch.cat(side[:3]), side[3]]) for side in (sources, targets))
    packed, target_packed = torch.tensor([[20, 1, 9], [4, 0, 0]]), [[3, 24, 7], [1, 0, 0]]
    memory = model.encode(source, packed=packed)
    logits = model.logits(model.decode(target, memory, packed=target_packed, memory_packed=packed))
    assert_close(torch.cat([logits[0, :34], logits[1, :1]]), torch.cat(alone))


@pytest.mark.parametrize("positions", STYLES)
@torch.no_grad()
def test_future_tokens_and_padding_change_no_bit(positions):
    model, source, target = small(positions), ids(2, 9), ids(2, 8, seed=1)
    before = model(source, target, lengths=[9, 4])
    source[1, 4:], target[:, 5:] = 12 - source[1, 4:], 12 - target[:, 5:]
    after = model(source, target, lengths=[9, 4])
    assert torch.equal(after[:, :5], before[:, :5])
    assert not torch.equal(after[:, 5:], before[:, 5:])


@pytest.mark.parametrize("positions", STYLES)
@torch.no_grad()
def test_cached_steps_match_one_full_pass(positions):
    model, target, cache = small(positions), ids(2, 24, seed=1), nn.KVCache()
    memory = model.encode(ids(2, 9), lengths=[9, 4])
    steps = [model.decode(target[:, :3], memory, memory_lengths=[9, 4], cache=cache)]
    steps += [model.decode(part, cache=cache) for part in target[:, 3:].split([1] * 19 + [2], 1)]
    assert_close(torch.cat(steps, 1), model.decode(target, memory, memory_lengths=[9, 4]))
    with pytest.raises(RegardError, match="25 positions with those in cache, but the model takes 24"):
        model.decode(target[:, :1], cache=cache)


@pytest.mark.parametrize("positions", STYLES)
@torch.no_grad()
def test_prompts_of_unequal_length_go_on_from_their_own_ends(positions):
    model, text, cache = small(positions, encoder=None), ids(2, 24), nn.KVCache()
    whole = model(text)
    model(text[:, :21], lengths=[21, 2], cache=cache)
    assert_close(model(text[[0, 1], [21, 2]][:, None], cache=cache)[:, 0], whole[[0, 1], [21, 2]])
    logits = model(torch.stack([text[0, 22:].repeat(3), text[1, 3:9]]), lengths=[2, 6], cache=cache)
    assert_close((logits[0, :2], logits[1]), (whole[0, 22:], whole[1, 3:9]))


def test_a_model_learns_to_reverse_a_few_sequences():
    torch.manual_seed(0)
    stack = nn.StackConfig(layers=1, heads=2, head_width=16, feed_forward=64)
    config = nn.TransformerConfig.preset(
        "base", vocab_size=14, width=32, encoder=stack, decoder=stack, dropout=0
    )
    model, source = nn.Transformer(config), torch.rand(16, 13).argsort(1)[:, :5]
    target = torch.cat([torch.full((16, 1), 13), source.flip(1)], 1)
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(100):
        optimizer.param_groups[0]["lr"] = 0.015 * min((step + 1) / 10, 1 - step / 100)
        optimizer.zero_grad()
        cross_entropy(model(source, target[:, :-1]).mT, target[:, 1:]).backward()
        optimizer.step()
    assert torch.equal(model.eval()(source, target[:, :-1]).argmax(-1), target[:, 1:])


@pytest.mark.parametrize("rate", ["dropout", "attention_dropout", "feed_forward_dropout"])
def test_each_dropout_acts_in_training_alone(rate):
    model, inputs = small(**{rate: 0.3}), (ids(2, 5), ids(2, 4))
    assert torch.equal(model(*inputs), small()(*inputs))
    assert not torch.allclose(model.train()(*inputs), small()(*inputs), atol=0.01)


@pytest.mark.parametrize("positions", STYLES)
def test_autocast_is_close_and_keeps_the_states_in_float32(positions):
    model, source, target, cache = small(positions), ids(2, 5), ids(2, 4), nn.KVCache()
    with torch.autocast("cpu", torch.bfloat16):
        logits, memory = model(source, target), model.encode(source)
        steps = [model.logits(model.decode(part, memory, cache=cache)) for part in target.split(2, 1)]
    assert (logits.dtype, memory.dtype) == (torch.bfloat16, torch.float32)
    exact = model(source, target)
    for rounded in (logits, torch.cat(steps, 1)):
        assert (rounded - exact).norm() < 0.04 * exact.norm()
    logits.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("positions", STYLES)
def test_nothing_is_made_on_another_device(positions):
    model, tokens, cache = small(positions).to("meta"), ids(2, 5).to("meta"), nn.KVCache()
    model(tokens, tokens, packed=[2, 3], target_packed=[[1, 4], [2, 2]]).sum().backward()
    memory = model.encode(tokens, lengths=[5, 2])
    with nn.without_heads(model, {"decoder.layers.0.self_attention": [0]}), nn.record_attention(model):
        model.decode(tokens, memory, lengths=[3, 1], memory_lengths=[5, 2], cache=cache)
    cache.keep([1, 0])
    assert model.logits(model.decode(tokens, cache=cache)).is_meta


@pytest.mark.parametrize(
    ("positions", "masks"),
    [
        ("learned", {"packed": torch.tensor([2, 3]), "target_packed": torch.tensor([[1, 3], [2, 2]])}),
        ("buckets", {"lengths": torch.tensor([5, 2])}),
        pytest.param("rotary", {"packed": [2, 3], "target_packed": [1, 3]}, marks=pytest.mark.slow),
        pytest.param("sinusoidal", {"lengths": [5, 2]}, marks=pytest.mark.slow),
    ],
)
def test_it_compiles_to_one_graph(positions, masks):
    torch.compiler.reset()
    one = replace(STACK, layers=1)
    model, inputs = small(positions, encoder=one, decoder=one), (ids(2, 5), ids(2, 4))
    # One case generates code; the others are only traced.
    compiled = torch.compile(
        model, fullgraph=True, backend="inductor" if positions == "sinusoidal" else "eager"
    )
    results = compiled(*inputs, **masks), model(*inputs, **masks)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(logits.sin().mean(), list(model.parameters())) for logits in results))


@pytest.mark.slow
@torch.no_grad()
def test_cached_steps_compile_a_few_times_and_not_at_each_length():
    torch.compiler.reset()
    model, text, cache = small("rotary", encoder=None), ids(2, 24), nn.KVCache()
    compiled = torch.compile(model, fullgraph=True, backend="eager")  # which fails after 8 graphs
    assert_close(torch.cat([compiled(token, cache=cache) for token in text.split(1, 1)], 1), model(text))


def test_an_empty_batch_gives_empty_logits():
    assert small("buckets")(ids(0, 3), ids(0, 2), lengths=[]).shape == (0, 2, 13)
    assert small("rotary")(ids(2, 3), ids(2, 0)).shape == (2, 0, 13)


A, STATES = ids(2, 5), torch.zeros(2, 5, 16)


def with_anothers_cache(model):
    cache = nn.KVCache()
    other = small()
    other.decode(A, STATES, cache=cache)
    model.decode(A, STATES, cache=cache)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model(A + 13, A), r"tokens holds the id \d+, but ids run from 0 to 12"),
        (lambda model: model(A, torch.full((2, 1), -100)), "target holds the id -100"),
        (lambda model: model(A.float(), A), "tokens must hold whole numbers"),
        (lambda model: model(A[0], A), r"tokens must be a tensor of ids \(batch, positions\), not \(5,\)"),
        (lambda model: model(A, A.tolist()), "target must be a tensor"),
        (lambda model: model(A.to("meta"), A), "tokens is on meta"),
        (lambda model: model(A), "target is missing"),
        (lambda model: model(A, A[:1]), "target has 1 rows, but tokens has 2"),
        (lambda model: model(ids(2, 25), A), "tokens has a sequence of 25 positions"),
        (lambda model: model(A, ids(2, 30), target_lengths=[3, 26]), "target has a sequence of 26"),
        (lambda model: model.encode(ids(1, 30), packed=[5, 25]), "tokens has a sequence of 25"),
        (lambda model: model(A, A, lengths=[5]), "lengths must have one length for each"),
        (lambda model: model(A, A, lengths=[6, 1]), "lengths holds 6"),
        (lambda model: model(A, A, lengths=A > 0), "lengths must hold whole numbers"),
        (lambda model: model(A, A, lengths=[5, 5], packed=[5]), "lengths or packed, not both"),
        (lambda model: model(A, A, packed=[5]), "both target_packed and packed"),
        (lambda model: model(A, A, packed=[5], target_packed=[2, 3]), "target_packed has 2 sequences"),
        (lambda model: model(A, A, packed=[5], target_packed=[6]), "the lengths in target_packed"),
        (lambda model: model(A, A, cache=nn.KVCache()), "give it to decode"),
        (lambda model: model.decode(A, cache=nn.KVCache()), "memory is missing"),
        (lambda model: model.decode(A, STATES[..., :8]), "memory must be"),
        (lambda model: model.decode(A, STATES.double()), "memory must have the layer's type"),
        (lambda model: model.decode(A, STATES, memory_lengths=[9, 1]), "memory_lengths holds 9"),
        (with_anothers_cache, "another model's"),
        (lambda model: model.logits(A), "states must be"),
        (lambda _: small(encoder=None)(A, A), "target is for an encoder-decoder"),
        (lambda _: small(encoder=None).encode(A), "no encoder"),
        (lambda _: small(encoder=None).decode(A, STATES), "memory is for an encoder-decoder"),
        (lambda _: small(decoder=None).decode(A), "no decoder"),
        (lambda _: nn.Transformer("base"), "preset"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(RegardError, match=message):
        mistake(small())
