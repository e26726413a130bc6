import copy

import pytest
import torch
from torch.testing import assert_close

from regard import RegardError, nn


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def with_torchs(memory_width=None):
    theirs = torch.nn.MultiheadAttention(24, 4, batch_first=True, kdim=memory_width, vdim=memory_width)
    ours = nn.MultiHeadAttention(24, 4, memory_width=memory_width)
    own = (theirs.q_proj_weight, theirs.k_proj_weight, theirs.v_proj_weight)
    with torch.no_grad():
        theirs.in_proj_bias.normal_()
        theirs.out_proj.bias.normal_()
        weights = own if memory_width else theirs.in_proj_weight.chunk(3)
        parts = (ours.query, ours.key, ours.value)
        for part, weight, bias in zip(parts, weights, theirs.in_proj_bias.chunk(3), strict=True):
            part.load_state_dict({"weight": weight, "bias": bias})
        ours.output.load_state_dict(theirs.out_proj.state_dict())
    return ours, theirs


DISTANCE = torch.arange(7)[:, None] - torch.arange(7)
BIAS = torch.linspace(-2, 2, 49).view(7, 7).sin()
SEQUENCE = torch.tensor([0, 0, 0, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("our_masks", "their_masks"),
    [
        ({}, {}),
        ({"causal": True}, {"attn_mask": DISTANCE < 0}),
        ({"window": 2}, {"attn_mask": DISTANCE.abs() >= 2}),
        ({"allow": (DISTANCE % 2 == 0)[None, None]}, {"attn_mask": DISTANCE % 2 == 1}),
        ({"bias": BIAS}, {"attn_mask": BIAS}),
        ({"packed": [3, 4]}, {"attn_mask": SEQUENCE[:, None] != SEQUENCE}),
        ({"key_lengths": [7, 2]}, {"key_padding_mask": torch.arange(7) >= torch.tensor([[7], [2]])}),
    ],
)
@pytest.mark.parametrize("memory_width", [None, 10])
def test_results_weights_and_gradients_match_torch(our_masks, their_masks, memory_width):
    ours, theirs = with_torchs(memory_width)
    x = torch.randn(2, 7, 24, requires_grad=True)
    memory = torch.randn(2, 7, memory_width, requires_grad=True) if memory_width else x
    with nn.record_attention(ours) as recorded:
        result = ours(x, memory if memory_width else None, **our_masks)
    expected, weights = theirs(x, memory, memory, average_attn_weights=False, **their_masks)
    assert_close(result, expected)
    assert_close(recorded[""], [weights])
    direction = torch.randn_like(result)
    assert_close(*(torch.autograd.grad(y, (x, memory), direction) for y in (result, expected)))


def test_a_query_that_may_attend_nothing_gets_zeros_and_finite_gradients():
    layer, x = nn.MultiHeadAttention(8, 2, biases=False), torch.randn(1, 3, 8, requires_grad=True)
    allow = torch.tensor([True, False, True]).view(1, 1, 3, 1)
    with nn.record_attention(layer) as recorded:
        results = [layer(x, allow=allow)]
    results.append(layer(x, allow=allow))
    assert not recorded[""][0][:, :, 1].any()
    for result in results:
        assert result[0].any(1).tolist() == [True, False, True]
        gradients = torch.autograd.grad(result.square().sum(), (x, *layer.parameters()))
        assert all(gradient.isfinite().all() for gradient in gradients)


def test_true_means_attend_and_a_mask_of_floats_is_refused():
    layer, x = nn.MultiHeadAttention(8, 2), torch.randn(1, 3, 8)
    allow = torch.tensor([True, True, False]).view(1, 1, 1, 3)
    assert_close(layer(x, allow=allow), layer(x, x[:, :2]))
    with pytest.raises(RegardError, match="allow must be boolean"):
        layer(x, allow=allow.float())


def varied_layer():
    return nn.MultiHeadAttention(10, 4, key_value_heads=2, head_width=6, rotary=nn.RotaryPositions())


@pytest.mark.parametrize("window", [None, 3])
@pytest.mark.parametrize("steps", [[5, 1], [4, 2], [1, 1, 0, 1, 3]])
@torch.no_grad()
def test_new_queries_over_a_cache_give_the_last_rows_of_the_whole(steps, window):
    layer, x, cache = varied_layer(), torch.randn(2, 6, 10), nn.KVCache()
    parts = [layer(part, causal=True, window=window, cache=cache) for part in x.split(steps, 1)]
    assert_close(torch.cat(parts, 1), layer(x, causal=True, window=window))
    assert cache.lengths == [6, 6]


@pytest.mark.parametrize("window", [None, 3])
@torch.no_grad()
def test_cached_rows_are_at_their_own_positions(window):
    layer, cache, rows = varied_layer(), nn.KVCache(), [torch.empty(0, 10)] * 3
    for lengths in ([4, 1, 0], [1, 1, 1], [0, 3, 2], [1, 0, 1], [2, 2, 2]):
        x = torch.randn(3, max(lengths), 10)
        result = layer(x, causal=True, window=window, key_lengths=lengths, cache=cache)
        for row, length in enumerate(lengths):
            known, rows[row] = len(rows[row]), torch.cat([rows[row], x[row, :length]])
            assert_close(result[row, :length], layer(rows[row][None], causal=True, window=window)[0, known:])
        cache.keep([1, 2, 0])
        rows = [rows[1], rows[2], rows[0]]
    assert cache.lengths == [len(row) for row in rows]


@torch.no_grad()
def test_a_cache_is_not_copied_at_each_step():
    held, cache = [], nn.KVCache()
    layer = nn.MultiHeadAttention(4, 1, attention=lambda q, k, v, **_: held.append(k) or q)
    for _ in range(200):
        layer(torch.randn(1, 1, 4), cache=cache)
    assert len({k.data_ptr() for k in held}) <= 9


@pytest.mark.parametrize("later", [torch.no_grad, torch.enable_grad])
def test_a_cache_filled_in_inference_mode_goes_on_outside_it(later):
    layer, cache, x = nn.MultiHeadAttention(8, 2), nn.KVCache(), torch.randn(2, 5, 8)
    with torch.inference_mode():
        layer(x[:, :3], causal=True, cache=cache)
        layer(x[:, 3:4], causal=True, cache=cache)  # which leaves room to spare
    with later():
        assert_close(layer(x[:, 4:], causal=True, cache=cache), layer(x, causal=True)[:, 4:])


def test_gradients_flow_through_a_cache():
    layer, x, cache = varied_layer(), torch.randn(2, 8, 10, requires_grad=True), nn.KVCache()
    stepped = torch.cat([layer(part, cache=cache) for part in x.split(1, 1)], 1)
    results = (stepped, layer(x, causal=True))
    assert_close(*(torch.autograd.grad(y.square().sum(), (x, *layer.parameters())) for y in results))


@torch.no_grad()
def test_memory_is_projected_once_and_moves_with_its_rows():
    layer, x, memory = nn.MultiHeadAttention(8, 2), torch.randn(2, 1, 8), torch.randn(2, 5, 8)
    expected, cache, calls = layer(x, memory, key_lengths=[5, 2]), nn.KVCache(), []
    layer.key.register_forward_hook(lambda *_: calls.append(1))
    for _ in range(2):
        assert_close(layer(x, memory, key_lengths=[5, 2], cache=cache), expected)
    cache.keep(torch.tensor([1, 1, 0]))
    assert_close(layer(x[[1, 1, 0]], cache=cache), expected[[1, 1, 0]])
    assert len(calls) == 1


@torch.no_grad()
def test_a_cache_never_stands_in_for_another_memory():
    layer, x, cache = nn.MultiHeadAttention(8, 2), torch.randn(1, 1, 8), nn.KVCache()
    first, second = torch.randn(2, 1, 5, 8)
    for memory, lengths in ((first, [5]), (second, [5]), (second, [3])):
        assert_close(layer(x, memory, key_lengths=lengths, cache=cache), layer(x, memory[:, : lengths[0]]))


@torch.no_grad()
def test_neither_a_refused_call_nor_a_copy_changes_a_cache():
    layer, x, cache = nn.MultiHeadAttention(8, 2), torch.randn(1, 4, 8), nn.KVCache()
    for part in x[:, :3].split(1, 1):
        layer(part, cache=cache)
    with pytest.raises(RegardError, match="window"):
        layer(x[:, :1], window=0, cache=cache)
    layer(x[:, :1], cache=copy.deepcopy(cache))
    assert_close(layer(x[:, 3:], cache=cache), layer(x)[:, 3:])


def test_dropout_acts_only_in_training():
    layer, x = nn.MultiHeadAttention(8, 2, dropout=0.5), torch.randn(1, 6, 8)
    assert not torch.equal(layer(x), layer(x))
    layer.eval()
    assert torch.equal(layer(x), layer(x))


X = torch.zeros(2, 3, 8)


def used_cache():
    cache = nn.KVCache()
    nn.MultiHeadAttention(8, 2)(X, cache=cache)
    return cache


def continued_with_fewer_rows():
    layer, cache = nn.MultiHeadAttention(8, 2), nn.KVCache()
    layer(X, cache=cache)
    layer(X[:1], cache=cache)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.MultiHeadAttention(10, 4), "heads .* must divide width"),
        (lambda: nn.MultiHeadAttention(8, 0), "heads must be"),
        (lambda: nn.MultiHeadAttention(8, 4, key_value_heads=3), "key_value_heads"),
        (lambda: nn.MultiHeadAttention(8, 2, dropout=2), "dropout"),
        (lambda: nn.MultiHeadAttention(8, 2, scale="1"), "scale"),
        (lambda: nn.MultiHeadAttention(8, 2, rotary=True), "rotary"),
        (lambda: nn.MultiHeadAttention(8, 2, rotary=nn.RotaryPositions), "rotary must be an instance"),
        (lambda: nn.MultiHeadAttention(8, 2, attention="flash"), "attention must be a function"),
        (lambda: nn.MultiHeadAttention(8, 2)(X.to_sparse()), "x must be a dense tensor"),
        (lambda: nn.MultiHeadAttention(6, 2, rotary=nn.RotaryPositions()), "even head_width"),
        (lambda: nn.MultiHeadAttention(8, 2, rotary=nn.RotaryPositions())(X, X), "without rotary"),
        (lambda: nn.MultiHeadAttention(8, 2)(X[0]), "x must be"),
        (lambda: nn.MultiHeadAttention(8, 2)(X.double()), "x must have the layer's type"),
        (lambda: nn.MultiHeadAttention(8, 2)(X, X.to("meta")), "memory is on meta"),
        (lambda: nn.MultiHeadAttention(8, 2)(X, X[..., :4]), "memory must be"),
        (lambda: nn.MultiHeadAttention(8, 2)(X, X[:1]), "memory has 1"),
        (lambda: nn.MultiHeadAttention(8, 2, memory_width=4)(X), "memory is missing"),
        (lambda: nn.MultiHeadAttention(8, 2)(X, cache={}), "cache must be"),
        (lambda: nn.MultiHeadAttention(8, 2)(X, packed=[3], cache=nn.KVCache()), "packed"),
        (lambda: nn.MultiHeadAttention(8, 2)(X, key_lengths=[3, 4], cache=nn.KVCache()), "key_lengths"),
        (continued_with_fewer_rows, "cache has 2"),
        (lambda: used_cache().keep([0, 2]), "rows must be"),
        (lambda: used_cache().keep([True, False]), "rows must hold whole numbers"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(RegardError, match=message):
        mistake()


def test_a_cache_that_outlives_its_layer_is_not_taken_up_by_another():
    x, cache = torch.randn(1, 3, 8), nn.KVCache()
    for _ in range(20):
        layer = nn.MultiHeadAttention(8, 2)
        with torch.no_grad():
            torch.testing.assert_close(layer(x, causal=True, cache=cache), layer(x, causal=True))
        del layer
