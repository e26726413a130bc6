"""Positions and blocks, as people who build their own models use them."""

import math

import pytest
import torch
from torch.testing import assert_close
from transformers.models.t5.modeling_t5 import T5Attention

from regard import RegardError, nn


@pytest.mark.parametrize("norm_place", ["pre", "post"])
def test_residuals_and_a_feed_forward_block_make_torchs_encoder_layer(norm_place):
    torch.manual_seed(0)
    theirs = torch.nn.TransformerEncoderLayer(8, 2, 12, 0, batch_first=True, norm_first=norm_place == "pre")
    first, second = (nn.Residual(8, norm_place=norm_place) for _ in range(2))
    block, x = nn.FeedForward(8, 12), torch.randn(2, 5, 8)
    for weight in theirs.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    twins = {first: theirs.norm1, second: theirs.norm2, block.up: theirs.linear1, block.down: theirs.linear2}
    for part, twin in twins.items():
        part.load_state_dict(twin.state_dict())
    assert_close(second(first(x, lambda y: theirs.self_attn(y, y, y)[0]), block), theirs(x))


def test_sinusoids_follow_the_paper_far_out_and_after_a_cast():
    positions = [0, 1, 511, 100_000]
    table = [
        [(math.cos if i % 2 else math.sin)(p / 10000 ** ((i - i % 2) / 7)) for i in range(7)]
        for p in positions
    ]
    expected, x = torch.tensor([table]), torch.zeros(1, 4, 7)
    assert_close(nn.SinusoidalPositions(7).bfloat16()(x, positions), expected)
    assert_close(
        nn.SinusoidalPositions(7, interleaved=False)(x, positions), expected[..., [0, 2, 4, 6, 1, 3, 5]]
    )


def test_rotary_scores_depend_on_distance_alone():
    rotary, (q, k) = nn.RotaryPositions(), torch.randn(2, 1, 1, 5, 8)
    far = torch.arange(5) + 1_000_000
    assert_close(rotary(q, far) @ rotary(k, far).mT, rotary(q) @ rotary(k).mT)
    assert not torch.allclose(rotary(q) @ rotary(k).mT, q @ k.mT, atol=0.01)


@pytest.mark.parametrize("causal", [False, True])
def test_the_last_query_of_a_bucket_bias_stands_at_the_last_key(causal):
    positions = nn.BucketPositions(3, causal=causal)
    torch.nn.init.normal_(positions.weight)
    key_minus_query = torch.arange(300) - torch.arange(100, 300)[:, None]
    expected = positions.weight[T5Attention._relative_position_bucket(key_minus_query, not causal)]
    assert torch.equal(positions(200, 300), expected.permute(2, 0, 1)[None])


X = torch.zeros(2, 3, 8)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.LearnedPositions(2, 8)(X), "x has 3 positions"),
        (lambda: nn.LearnedPositions(4, 8)(X, torch.tensor([2, 3, 4])), "positions holds 4"),
        (lambda: nn.LearnedPositions(4, 8)(X.to("meta")), "x is on meta"),
        (lambda: nn.SinusoidalPositions(8)(X, torch.arange(4)), "positions must be"),
        (lambda: nn.SinusoidalPositions(6)(X), "x must be"),
        (lambda: nn.RotaryPositions()(X), "x must be"),
        (lambda: nn.RotaryPositions(0), "base"),
        (lambda: nn.BucketPositions(2, 32, 16), "max_distance"),
        (lambda: nn.FeedForward(8, 4, activation="swiglu"), "activation must be one of"),
        (lambda: nn.FeedForward(8, 4)(X.half()), "x must have the layer's type"),
        (lambda: nn.Norm(8, norm="batch"), "norm must be one of"),
        (lambda: nn.Residual(8, norm_place="middle"), "norm_place"),
        (lambda: nn.Residual(8)(X, X), "block must be"),
        (lambda: nn.Residual(8)(X, lambda x: x[:, :1]), "block must return"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(RegardError, match=message):
        mistake()
