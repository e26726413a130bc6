"""Small models built with regard.nn, whose every weight matters."""

from pathlib import Path

import torch

from regard import nn

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1"
STACK = nn.StackConfig(layers=2, heads=4, head_width=6, feed_forward=20)
GROUPED = nn.StackConfig(layers=2, heads=4, head_width=6, feed_forward=20, key_value_heads=2)

STYLES = {
    "sinusoidal": {"embedding_scale": 4.0},
    "sinusoidal_split": {"norm": "rms", "activation": "gelu", "output_bias": True, "output_scale": 0.5},
    "learned": {"norm_place": "pre", "embedding_norm": True, "tied_output": False, "activation": "gelu_tanh"},
    "buckets": {"scale_scores": False, "buckets": 8, "max_distance": 6, "biases": False},
    "rotary": {"norm": "rms", "norm_place": "pre", "gated": True, "encoder": GROUPED, "decoder": GROUPED},
}


def small(positions="sinusoidal", **changes):
    """An encoder-decoder in eval mode, with 13 tokens and 24 positions."""
    sizes = {"vocab_size": 13, "width": 16, "encoder": STACK, "decoder": STACK, "max_positions": 24}
    torch.manual_seed(0)
    model = nn.Transformer(nn.TransformerConfig(positions=positions, **sizes | STYLES[positions] | changes))
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.15 * torch.randn_like(weight)
    return model.eval()


def ids(*shape, seed=0):
    return torch.randint(13, shape, generator=torch.Generator().manual_seed(seed))


def translator(positions, **changes):
    """`small`, with all that `regard translate` needs."""
    model, donor = small(positions, **changes), nn.load(FORMAT_1)
    model.tokenizer, model.generation, model.tasks = donor.tokenizer, donor.generation, donor.tasks
    return model
