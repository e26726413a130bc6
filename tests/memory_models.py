"""Small language models with a memory, and what they compute, written plainly from the papers."""

import math
from dataclasses import replace

import torch
from torch.nn.functional import layer_norm, linear

from regard import nn

_SIZES = {"vocab_size": 13, "width": 12, "layers": 3}
XL = nn.TransformerXLConfig(**_SIZES, heads=3, head_width=5, feed_forward=20, memory=7)
SHA = nn.SHARNNConfig(**_SIZES, memory=7, boom=3)
LSTM = nn.LSTMLanguageConfig(**_SIZES)
CONFIGS = {
    "xl": XL,
    "xl_pre_norm": replace(XL, heads=1, norm_place="pre", clamp_len=4, activation="gelu", tied_output=False),
    "sha_rnn": SHA,
    "sha_rnn_two_heads": replace(SHA, attending=(0, 2), output_bias=False, tied_output=False),
    "sha_rnn_no_head": replace(SHA, attending=()),
    "lstm": LSTM,
}
MODELS = {type(XL): nn.TransformerXL, type(SHA): nn.SHARNN, type(LSTM): nn.LSTMLanguageModel}


def small(name, **changes):
    """In eval mode, and every weight matters."""
    torch.manual_seed(0)
    config = replace(CONFIGS[name], **changes)
    model = MODELS[type(config)](config)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.2 * torch.randn_like(weight)
    return model.eval()


class Plain:
    """Reads whole texts, with the weights of a model and none of its code."""

    def __init__(self, model):
        self.config, self.w = model.config, dict(model.named_parameters())

    def __call__(self, tokens, window=None):
        self.window = window or getattr(self.config, "memory", None)
        h = self.w["embedding.weight"][tokens]
        h = h * math.sqrt(self.config.width) if "u" in self.w else h
        for index in range(self.config.layers):
            h = getattr(self, self.config.architecture)(h, f"layers.{index}")
        h = self.norm(h, "final_norm") if "final_norm.weight" in self.w else h
        return linear(h, self.w.get("output.weight", self.w["embedding.weight"]), self.w.get("output.bias"))

    def linear(self, x, name):
        return linear(x, self.w[f"{name}.weight"], self.w.get(f"{name}.bias"))

    def norm(self, x, name):
        return layer_norm(
            x, x.shape[-1:], self.w[f"{name}.weight"], self.w[f"{name}.bias"], self.config.norm_eps
        )

    def weights(self, scores):
        """The softmax of scores [...,T,T] over each query's window."""
        distances = torch.arange(scores.shape[-1])[:, None] - torch.arange(scores.shape[-1])
        return scores.masked_fill((distances < 0) | (distances >= self.window), -math.inf).softmax(-1)

    def lstm(self, x, name):
        width = self.config.width
        order = (
            torch.arange(4 * width).view(4, width)[[0, 1, 3, 2]].flatten()
        )  # torch has the candidate third
        weights = {
            "weight_ih_l0": self.w[f"{name}.input.weight"][order],
            "weight_hh_l0": self.w[f"{name}.recurrent.weight"][order],
            "bias_ih_l0": self.w[f"{name}.input.bias"][order],
            "bias_hh_l0": x.new_zeros(4 * width),
        }
        return torch.func.functional_call(torch.nn.LSTM(width, width, batch_first=True), weights, x)[0]

    def sha_rnn(self, h, name):
        h = self.lstm(self.norm(h, f"{name}.lstm_norm"), f"{name}.lstm")
        if f"{name}.memory_norm.weight" in self.w:
            m, n, head = (
                self.norm(h, f"{name}.memory_norm"),
                self.norm(h, f"{name}.self_attention_norm"),
                f"{name}.self_attention",
            )
            a, c, z = (self.w[f"{head}.{gate}_gate"].sigmoid() for gate in ("query", "key", "value"))
            e, f = self.linear(z, f"{head}.value_gate_map").chunk(2)
            q = a * self.norm(self.linear(n, f"{head}.query"), f"{head}.query_norm")
            h = n + self.weights(q @ (c * m).mT / math.sqrt(self.config.width)) @ (e.tanh() * f.sigmoid() * m)
        y = self.linear(self.norm(h, f"{name}.boom_norm"), f"{name}.boom")
        return self.norm(h, f"{name}.residual_norm") + sum((y * (1.702 * y).sigmoid()).split(h.shape[2], 2))

    def transformer_xl(self, h, name):
        for block, run in (("self_attention", self.relative), ("feed_forward", self.feed_forward)):
            if self.config.norm_place == "pre":
                h = h + run(self.norm(h, f"{name}.{block}_norm"), f"{name}.{block}")
            else:
                h = self.norm(h + run(h, f"{name}.{block}"), f"{name}.{block}_norm")
        return h

    def feed_forward(self, x, name):
        activation = getattr(torch.nn.functional, self.config.activation)
        return self.linear(activation(self.linear(x, f"{name}.up")), f"{name}.down")

    def relative(self, x, name):
        """Each pair of query and key gets its own r, so nothing is shifted."""
        config, heads = self.config, (self.config.heads, self.config.head_width)
        q = self.linear(x, f"{name}.query").unflatten(2, heads)
        k, values = self.linear(x, f"{name}.key_value").unflatten(2, (2, *heads)).unbind(2)
        places = torch.arange(x.shape[1], dtype=torch.float64)
        distances = (places[:, None] - places).clamp(max=config.clamp_len or math.inf)
        angles = distances[..., None] / 10000 ** (torch.arange(0, config.width, 2).double() / config.width)
        r = self.linear(torch.cat([angles.sin(), angles.cos()], 2).to(x), f"{name}.position").unflatten(
            2, heads
        )
        scores = torch.einsum("bihd,bjhd->bhij", q + self.w["u"], k)
        scores = scores + torch.einsum("bihd,ijhd->bhij", q + self.w["v"], r)
        mixed = torch.einsum("bhij,bjhd->bihd", self.weights(scores / math.sqrt(config.head_width)), values)
        return self.linear(mixed.flatten(2), f"{name}.output")
