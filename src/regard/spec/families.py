"""The published families. Each is its config, read and written, and a table of its weights' names."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from regard.errors import RegardError
from regard.spec import layout
from regard.spec.config import (
    MAX_ABSOLUTE_POSITIONS,
    MAX_LAYERS,
    Activation,
    Shape,
    StackConfig,
    TransformerConfig,
)
from regard.spec.reading import brief
from regard.spec.settings import Settings

_LAYER_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    architectures: tuple[str, ...]
    translate_config: Callable[[Settings], TransformerConfig]
    # The reverse, as near as the family can get. Export reads the result back to see if that is exact.
    publish_config: Callable[[TransformerConfig], dict[str, Any]]

    # Our name of a module -> the checkpoint's, less any leading "model.". A layer's number is "{}".
    modules: Callable[[TransformerConfig], Mapping[str, str]]
    prefix: str = ""  # what transformers puts before all names but the output's
    embeddings: tuple[str, ...]  # the names under which the one embedding matrix may be stored
    output: str = "lm_head.weight"
    output_bias: str = "final_logits_bias"
    unused: tuple[str, ...] = ()  # tensors that some checkpoints store and no forward pass reads
    position_offset: int = 0  # the row of a learned table that holds position 0

    tokenizer_files: tuple[layout.FileSet, ...]
    tokenizer_class: str
    generation_defaults: Mapping[str, Any] = field(default_factory=dict)
    standard_tasks: Mapping[str, Any] = field(default_factory=dict)  # for a config that declares none

    def tensor_name(self, config: TransformerConfig, name: str) -> str:
        """The checkpoint's name for one of our weights within a stack."""
        module, _, parameter = _LAYER_NUMBER.sub("{}", name).rpartition(".")
        return f"{self.modules(config)[module].format(*_LAYER_NUMBER.findall(name))}.{parameter}"

    def tensor_shape(self, name: str, shape: Shape) -> Shape:
        if name.endswith(".positions.weight"):
            return (shape[0] + self.position_offset, *shape[1:])
        return (1, *shape) if name == "output.bias" else shape


_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}
_ACTIVATION_NAMES = {ours: theirs for theirs, ours in reversed(_ACTIVATIONS.items())}


def _t5_config(settings: Settings) -> TransformerConfig:
    width = settings.integer("d_model", 512)
    encoder = StackConfig(
        layers=settings.integer("num_layers", 6, most=MAX_LAYERS),
        heads=settings.integer("num_heads", 8),
        head_width=settings.integer("d_kv", 64),
        feed_forward=settings.integer("d_ff", 2048),
    )
    decoder_layers = settings.integer("num_decoder_layers", encoder.layers, most=MAX_LAYERS)
    # "gated-gelu" has always meant the tanh form.
    blocks = {prefix + name: (bool(prefix), name) for prefix in ("", "gated-") for name in _ACTIVATIONS}
    gated, activation = settings.choice(
        "feed_forward_proj", blocks | {"gated-gelu": (True, "gelu_new")}, "relu"
    )
    buckets = settings.integer("relative_attention_num_buckets", 32, least=4)
    tied = settings.flag("tie_word_embeddings", True)
    dropout = settings.number("dropout_rate", 0.1, least=0, most=1)
    return TransformerConfig(
        vocab_size=settings.integer("vocab_size", 32128),
        width=width,
        encoder=encoder,
        decoder=replace(encoder, layers=decoder_layers),
        norm="rms",
        norm_place="pre",
        norm_eps=settings.number("layer_norm_epsilon", 1e-6, least=1e-30, most=1),
        positions="buckets",
        max_positions=None,
        buckets=buckets,
        max_distance=settings.integer("relative_attention_max_distance", 128, least=buckets // 2 + 1),
        activation=settings.choice("dense_act_fn", _ACTIVATIONS, activation),
        gated=settings.flag("is_gated_act", gated),
        biases=False,
        scale_scores=False,
        output_scale=width**-0.5 if settings.flag("scale_decoder_outputs", tied) else 1.0,
        tied_output=tied,
        dropout=dropout,
        attention_dropout=dropout,
        feed_forward_dropout=dropout,
    )


def _t5_published(config: TransformerConfig) -> dict[str, Any]:
    encoder, activation = config.stacks["encoder"], _ACTIVATION_NAMES[config.activation]
    block = "gated-" * config.gated + activation
    scaled = config.output_scale != 1
    return {
        "vocab_size": config.vocab_size,
        "d_model": config.width,
        "num_layers": encoder.layers,
        "num_decoder_layers": config.stacks["decoder"].layers,
        "num_heads": encoder.heads,
        "d_kv": encoder.head_width,
        "d_ff": encoder.feed_forward,
        "feed_forward_proj": "gated-gelu" if block == "gated-gelu_new" else block,
        "dense_act_fn": activation,
        "relative_attention_num_buckets": config.buckets,
        "relative_attention_max_distance": config.max_distance,
        "layer_norm_epsilon": config.norm_eps,
        # transformers takes the scale from the tie flag, and unties an output matrix that differs.
        "tie_word_embeddings": scaled,
        "scale_decoder_outputs": scaled,
        "dropout_rate": config.dropout,
    }


def _t5_modules(config: TransformerConfig) -> dict[str, str]:
    attention = {"query": "q", "key": "k", "value": "v", "output": "o"}
    feed_forward = {"gate": "wi_0", "up": "wi_1" if config.gated else "wi", "down": "wo"}
    own = ("self_attention", "SelfAttention", attention)
    cross = ("cross_attention", "EncDecAttention", attention)
    last = ("feed_forward", "DenseReluDense", feed_forward)
    modules = {}
    for stack, blocks in (("encoder", (own, last)), ("decoder", (own, cross, last))):
        modules[f"{stack}.position_bias"] = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
        modules[f"{stack}.final_norm"] = f"{stack}.final_layer_norm"
        for index, (block, stored_block, parts) in enumerate(blocks):
            ours, theirs = f"{stack}.layers.{{}}.{block}", f"{stack}.block.{{}}.layer.{index}"
            modules[f"{ours}_norm"] = f"{theirs}.layer_norm"
            modules |= {f"{ours}.{part}": f"{theirs}.{stored_block}.{name}" for part, name in parts.items()}
    return modules


def _bart_stack(settings: Settings, stack: str, width: int) -> StackConfig:
    heads = settings.integer(f"{stack}_attention_heads", 16)
    if width % heads:
        raise settings.invalid(f"{stack}_attention_heads", f"a divisor of d_model ({width})")
    return StackConfig(
        layers=settings.integer(f"{stack}_layers", 12, most=MAX_LAYERS),
        heads=heads,
        head_width=width // heads,
        feed_forward=settings.integer(f"{stack}_ffn_dim", 4096),
    )


def _post_norm_config(settings: Settings, default_vocab_size: int) -> TransformerConfig:
    """What BART and Marian have in common."""
    settings.require(normalize_before=False, add_final_layer_norm=False)
    width = settings.integer("d_model", 1024)
    return TransformerConfig(
        vocab_size=settings.integer("vocab_size", default_vocab_size),
        width=width,
        encoder=_bart_stack(settings, "encoder", width),
        decoder=_bart_stack(settings, "decoder", width),
        max_positions=settings.integer("max_position_embeddings", 1024, least=4, most=MAX_ABSOLUTE_POSITIONS),
        activation=settings.choice("activation_function", _ACTIVATIONS, "gelu"),
        embedding_scale=math.sqrt(width) if settings.flag("scale_embedding", False) else 1.0,
        tied_output=settings.flag("tie_word_embeddings", True),
        output_bias=True,
        dropout=settings.number("dropout", 0.1, least=0, most=1),
        attention_dropout=settings.number("attention_dropout", 0, least=0, most=1),
        feed_forward_dropout=settings.number("activation_dropout", 0, least=0, most=1),
    )


def _bart_config(settings: Settings) -> TransformerConfig:
    settings.require(static_position_embeddings=False, normalize_embedding=True)
    return replace(_post_norm_config(settings, 50265), positions="learned", embedding_norm=True)


def _marian_config(settings: Settings) -> TransformerConfig:
    config = _post_norm_config(settings, 58101)
    settings.require(
        static_position_embeddings=True,
        share_encoder_decoder_embeddings=True,
        decoder_vocab_size=config.vocab_size,
    )
    return replace(config, positions="sinusoidal_split")


def _post_norm_published(config: TransformerConfig) -> dict[str, Any]:
    values = {
        "vocab_size": config.vocab_size,
        "d_model": config.width,
        "max_position_embeddings": config.max_positions,
        "activation_function": _ACTIVATION_NAMES[config.activation],
        "scale_embedding": config.embedding_scale != 1,
        "tie_word_embeddings": config.tied_output,
        "dropout": config.dropout,
        "attention_dropout": config.attention_dropout,
        "activation_dropout": config.feed_forward_dropout,
    }
    for name, stack in config.stacks.items():
        sizes = {"layers": stack.layers, "attention_heads": stack.heads, "ffn_dim": stack.feed_forward}
        values |= {f"{name}_{key}": size for key, size in sizes.items()}
    return values


def _bart_modules(_: TransformerConfig) -> dict[str, str]:
    layer = {"feed_forward.up": "fc1", "feed_forward.down": "fc2", "feed_forward_norm": "final_layer_norm"}
    for ours, theirs in (("self_attention", "self_attn"), ("cross_attention", "encoder_attn")):
        layer[f"{ours}_norm"] = f"{theirs}_layer_norm"
        for part, name in (("query", "q"), ("key", "k"), ("value", "v"), ("output", "out")):
            layer[f"{ours}.{part}"] = f"{theirs}.{name}_proj"
    stack = {"positions": "embed_positions", "embedding_norm": "layernorm_embedding"}
    stack |= {f"layers.{{}}.{ours}": f"layers.{{}}.{theirs}" for ours, theirs in layer.items()}
    return {f"{s}.{ours}": f"{s}.{theirs}" for s in ("encoder", "decoder") for ours, theirs in stack.items()}


_EMBEDDINGS = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")

T5 = Family(
    name="t5",
    architectures=("T5ForConditionalGeneration", "T5WithLMHeadModel", "T5Model"),
    translate_config=_t5_config,
    publish_config=_t5_published,
    modules=_t5_modules,
    embeddings=_EMBEDDINGS,
    unused=("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight",),
    tokenizer_files=(layout.TOKENIZER_JSON, layout.T5_PIECES, layout.BYTE_PAIRS),
    tokenizer_class="T5Tokenizer",
    generation_defaults={"decoder_start_token_id": 0, "eos_token_id": 1},
    standard_tasks={
        f"translation_en_to_{code}": {"prefix": f"translate English to {language}: "}
        for code, language in (("de", "German"), ("fr", "French"), ("ro", "Romanian"))
    },
)
BART = Family(
    name="bart",
    architectures=("BartForConditionalGeneration", "BartModel"),
    translate_config=_bart_config,
    publish_config=_post_norm_published,
    modules=_bart_modules,
    prefix="model.",
    embeddings=_EMBEDDINGS,
    unused=("encoder.version", "decoder.version"),
    position_offset=2,
    tokenizer_files=(layout.TOKENIZER_JSON, layout.BYTE_PAIRS),
    tokenizer_class="BartTokenizer",
    generation_defaults={"decoder_start_token_id": 2, "eos_token_id": 2},
)
MARIAN = Family(
    name="marian",
    architectures=("MarianMTModel", "MarianModel"),
    translate_config=_marian_config,
    publish_config=_post_norm_published,
    modules=_bart_modules,
    prefix="model.",
    embeddings=_EMBEDDINGS,
    unused=("encoder.embed_positions.weight", "decoder.embed_positions.weight"),
    tokenizer_files=(layout.MARIAN_PIECES,),
    tokenizer_class="MarianTokenizer",
    # The banned pad token often has one of the highest logits, which would depress every other score.
    generation_defaults={"eos_token_id": 0, "renormalize_logits": True},
)
FAMILIES = {family.name: family for family in (T5, BART, MARIAN)}


def identify(settings: Settings) -> tuple[Family, TransformerConfig]:
    """The family that a config.json belongs to, and the model that it describes."""
    family = settings.choice("model_type", FAMILIES)
    declared = settings.items("architectures")
    if declared and not any(name in family.architectures for name in declared):
        raise RegardError(
            f"{settings.path}: the architecture {brief(declared[0])} is not supported; "
            f"expected one that generates text, such as {family.architectures[0]}"
        )
    settings.require(is_encoder_decoder=True, quantization_config=None)
    return family, family.translate_config(settings)
