import copy
import sys

import pytest
import torch
import transformers
from torch.testing import assert_close

from regard import RegardError
from regard.nn.compat import hugging_face, register_with_transformers, swap_attention

SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA = SIZES | {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8, "initializer_range": 0.2}
BART = {
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "init_std": 0.2,
}
CAUSAL, MASKED, SEQ2SEQ = "AutoModelForCausalLM", "AutoModelForMaskedLM", "AutoModelForSeq2SeqLM"
FAMILIES = {
    "llama": (CAUSAL, LLAMA),
    "mistral": (CAUSAL, LLAMA | {"sliding_window": 3}),
    "gemma2": (CAUSAL, LLAMA | {"sliding_window": 3, "attn_logit_softcapping": 0.2}),
    "gpt_oss": (CAUSAL, LLAMA | {"sliding_window": 3, "num_local_experts": 2, "num_experts_per_tok": 2}),
    "gpt2": (CAUSAL, SIZES | {"initializer_range": 0.2, "scale_attn_by_inverse_layer_idx": True}),
    "bert": (MASKED, SIZES | {"intermediate_size": 48, "initializer_range": 0.2}),
    "bart": (SEQ2SEQ, BART | {"vocab_size": 50, "d_model": 32}),
    "t5": (SEQ2SEQ, SIZES | {"d_kv": 8, "d_ff": 48, "num_decoder_layers": 2, "decoder_start_token_id": 0}),
}
CLOSE = {"atol": 2e-5, "rtol": 1e-4}


@pytest.fixture(autouse=True)
def registered():
    register_with_transformers()
    torch.manual_seed(0)


def pair(family, kind=None, sizes=None):
    """The same random model with our attention and with the eager one."""
    kind, sizes = (kind, sizes) if kind else FAMILIES[family]
    config = transformers.AutoConfig.for_model(
        family, **sizes, pad_token_id=0, bos_token_id=1, eos_token_id=2
    )
    ours, eager = (
        getattr(transformers, kind).from_config(copy.deepcopy(config), attn_implementation=name).eval()
        for name in ("regard", "eager")
    )
    ours.load_state_dict(eager.state_dict())
    return ours, eager


def batch(model, padding):
    """The model's inputs, and which of its outputs are not padding."""
    real = torch.arange(7) < torch.tensor([[7], [7 if padding == "none" else 4]])
    real = real.flip(1) if padding == "left" else real
    inputs = {"input_ids": torch.randint(3, 50, (2, 7)), "attention_mask": real.long()}
    if model.config.is_encoder_decoder:
        return inputs | {"decoder_input_ids": torch.randint(3, 50, (2, 5))}, torch.ones(
            2, 5, dtype=torch.bool
        )
    return inputs, real


@pytest.mark.parametrize("padding", ["none", "left", "right"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_gradients_are_eagers(family, padding, monkeypatch):
    calls, attention = [], hugging_face.attention
    monkeypatch.setattr(hugging_face, "attention", lambda *a, **k: calls.append(k) or attention(*a, **k))
    models = pair(family)
    inputs, real = batch(models[0], padding)
    results = []
    for model in models:
        logits = model(**inputs).logits[real]
        logits.sin().mean().backward()
        results.append((logits, {name: x.grad for name, x in model.named_parameters()}))
    assert_close(*results, **CLOSE)
    assert len(calls) >= 2
    if family == "llama" and padding == "none":
        assert all(call["causal"] and call["allow"] is call["bias"] is None for call in calls)


@pytest.mark.parametrize("padding", ["none", "left"])
@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "bert"])
def test_generation_is_eagers(family, cache, padding):
    models = pair(family)
    inputs, _ = batch(models[0], padding)
    inputs.pop("decoder_input_ids", None)
    options = {
        "min_new_tokens": 4,
        "max_new_tokens": 4,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    ours, eager = (model.generate(**inputs, **options, cache_implementation=cache) for model in models)
    assert_close((ours.sequences, ours.logits), (eager.sequences, eager.logits), **CLOSE)


@pytest.mark.parametrize("padding", ["none", "right"])
@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_weights_come_without_reloading_and_change_no_output(family, padding):
    ours, eager = pair(family)
    inputs, real = batch(ours, padding)
    found, expected = (model(**inputs, output_attentions=True) for model in (ours, eager))
    assert_close(found.logits, ours(**inputs).logits, **CLOSE)
    names = [name for name in expected if name.endswith("attentions")]
    assert names
    for name in names:
        rows = inputs["attention_mask"].bool() if name == "encoder_attentions" else real
        assert_close(
            *[[x.transpose(1, 2)[rows] for x in result[name]] for result in (found, expected)], **CLOSE
        )


@torch.no_grad()
def test_weights_over_a_static_cache_cover_its_empty_places():
    ids = torch.randint(3, 50, (1, 4))
    weights = [
        model(ids, cache=transformers.StaticCache(model.config, 9), output_attentions=True).attentions
        for model in pair("llama")
    ]
    assert_close(*weights, **CLOSE)


@torch.no_grad()
def test_weights_come_from_a_model_that_does_not_pass_the_request_on():
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "image_size": 32}
    pixels = torch.randn(2, 3, 32, 32)
    ours, eager = (
        model(pixels, output_attentions=True) for model in pair("siglip_vision_model", "AutoModel", sizes)
    )
    assert len(ours.attentions) == 1
    assert_close(ours.attentions, eager.attentions, **CLOSE)


@torch.no_grad()
def test_packed_sequences_do_not_see_each_other():
    ids, positions = torch.randint(3, 50, (1, 7)), torch.tensor([[0, 1, 2, 0, 1, 2, 3]])
    model, _ = pair("llama")
    packed = model(ids, position_ids=positions, use_cache=False).logits
    assert_close(packed[:, 3:], model(ids[:, 3:]).logits, **CLOSE)


@pytest.mark.parametrize("padding", ["none", "right"])
@torch.no_grad()
def test_a_model_with_attention_of_its_own_gets_the_masks_that_it_expects(padding):
    ours, eager = pair("bloom", CAUSAL, SIZES | {"initializer_range": 0.2})
    inputs, _ = batch(ours, padding)
    assert_close(ours(**inputs).logits, eager(**inputs).logits)


def test_dropout_is_applied():
    model, _ = pair("llama", CAUSAL, LLAMA | {"attention_dropout": 0.5})
    ids = torch.randint(3, 50, (2, 7))
    assert not torch.allclose(model.train()(ids).logits, model.eval()(ids).logits, atol=0.01)


def test_a_loaded_model_can_switch():
    ours, model = pair("gpt2")
    with pytest.warns(UserWarning, match="register_with_transformers"):
        swap_attention(model)
    model.set_attn_implementation("regard")
    inputs, _ = batch(model, "left")
    assert_close(model(**inputs).logits, ours(**inputs).logits, atol=0, rtol=0)


@torch.no_grad()
def test_a_model_compiles_as_one_graph():
    ours, eager = pair("llama", CAUSAL, LLAMA | {"num_hidden_layers": 1})
    inputs, real = batch(ours, "left")
    compiled = torch.compile(ours, fullgraph=True, backend="eager")
    assert_close(compiled(**inputs).logits[real], eager(**inputs).logits[real], **CLOSE)


def test_sparse_blocks_are_refused():
    x = torch.ones(1, 2, 3, 4)
    with pytest.raises(RegardError, match="block_indices"):
        transformers.AttentionInterface()["regard"](None, x, x, x, None, block_indices=torch.zeros(1))


def test_a_missing_transformers_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(RegardError, match="needs transformers"):
        register_with_transformers()
