import copy
import inspect
import itertools

import pytest
import torch
from torch.testing import assert_close

from regard import RegardError
from regard.nn.compat import MultiheadAttention, multihead, swap_attention

pytestmark = pytest.mark.filterwarnings(
    "ignore:Support for mismatched", "ignore:The PyTorch API of nested", "ignore:enable_nested_tensor"
)
both_floats = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
VARIANTS = [
    {},
    {"bias": False},
    {"kdim": 5, "vdim": 7},
    {"kdim": 5, "bias": False},
    {"add_bias_kv": True},
    {"add_zero_attn": True},
    {"add_bias_kv": True, "add_zero_attn": True, "vdim": 7},
]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def pair(**options):
    """Ours and torch's with the same weights, and biases that are not zero."""
    ours, theirs = MultiheadAttention(12, 2, **options), torch.nn.MultiheadAttention(12, 2, **options)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def mask(kind, *shape, dtype):
    if kind == "bool":
        return (torch.rand(shape) < 0.4).index_fill(-1, torch.tensor(0), False)
    return torch.randn(shape, dtype=dtype, requires_grad=True) if kind else None


def assert_agree(ours, theirs, *inputs, **options):
    """Outputs, weights, and the gradients of inputs, masks and parameters."""
    leaves = [x for x in (*inputs, *options.values()) if torch.is_tensor(x) and x.requires_grad]
    results = []
    for module in (ours, theirs):
        outputs = module(*inputs, **options)
        loss = sum(x.sin().sum() for x in outputs if x is not None)
        results.append((outputs, torch.autograd.grad(loss, [*leaves, *module.parameters()])))
    assert_close(*results, **({"atol": 3e-5, "rtol": 1e-5} if inputs[0].dtype == torch.float32 else {}))


@pytest.mark.parametrize("method", ["__init__", "forward"])
def test_the_signatures_are_torchs(method):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(getattr(cls, method)).parameters.values()]
        for cls in (MultiheadAttention, torch.nn.MultiheadAttention)
    )
    assert ours == theirs


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_a_seed_gives_torchs_state_dict(options):
    ours = MultiheadAttention(12, 2, **options).state_dict()
    torch.manual_seed(0)
    assert_close(ours, torch.nn.MultiheadAttention(12, 2, **options).state_dict(), atol=0, rtol=0)


@both_floats
@pytest.mark.parametrize("layout", ["batch first", "positions first", "unbatched"])
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_every_kind_of_mask_and_weights(options, layout, dtype):
    ours, theirs = pair(**options, batch_first=layout == "batch first", dtype=dtype)
    batch = () if layout == "unbatched" else (3,)

    def states(positions, width):
        shape = (*batch, positions) if ours.batch_first else (positions, *batch)
        return torch.randn(*shape, width, dtype=dtype, requires_grad=True)

    inputs = states(4, 12), states(5, ours.kdim), states(5, ours.vdim)
    per_head = (6 if batch else 2,)
    pairs = [(None, ()), *itertools.product(["bool", "float"], [(), per_head])]
    asked = [{"need_weights": False}, {}, {"average_attn_weights": False}]
    for (kind, leading), padding, weights in itertools.product(pairs, [None, "bool", "float"], asked):
        masks = {
            "attn_mask": mask(kind, *leading, 4, 5, dtype=dtype),
            "key_padding_mask": mask(padding, *batch, 5, dtype=dtype),
        }
        assert_agree(ours, theirs, *inputs, **masks, **weights)


@pytest.mark.parametrize("bias", [True, False])
def test_inputs_that_are_the_same_tensor(bias):
    x, y = torch.randn(2, 4, 3, 12, requires_grad=True)
    for inputs in [(x, x, x), (x, y, y), (x, x, y), (x, y, x)]:
        assert_agree(*pair(bias=bias), *inputs, need_weights=False)


@both_floats
@pytest.mark.parametrize(("queries", "keys"), [(5, 5), (2, 5), (5, 2)])
def test_the_causal_hint_is_trusted_only_where_torch_trusts_it(queries, keys, dtype):
    x, y = torch.randn(queries, 3, 12, dtype=dtype), torch.randn(keys, 3, 12, dtype=dtype)
    sloped = torch.randn(queries, keys, dtype=dtype) + torch.ones(queries, keys).tril().log()
    for extra, padding, weights in itertools.product([False, True], [None, "bool"], [False, True]):
        options = {"key_padding_mask": mask(padding, 3, keys, dtype=dtype), "need_weights": weights}
        assert_agree(
            *pair(add_bias_kv=extra, dtype=dtype), x, y, y, attn_mask=sloped, is_causal=True, **options
        )


@both_floats
@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_a_fully_masked_row_has_zero_weights_and_finite_gradients(training, need_weights, dtype):
    module = pair(dropout=0.1, batch_first=True, dtype=dtype)[0].train(training)
    x = torch.randn(2, 3, 12, dtype=dtype, requires_grad=True)
    hidden = torch.tensor([[False], [True], [False]]).expand(3, 3)
    for attn_mask in (hidden, (~hidden).to(dtype).log()):
        output, weights = module(x, x, x, attn_mask=attn_mask, need_weights=need_weights)
        assert_close(output[:, 1], module.out_proj.bias.expand(2, 12))
        assert not need_weights or not weights[:, 1].any()
        assert all(g.isfinite().all() for g in torch.autograd.grad(output.sum(), [x, *module.parameters()]))


def test_dropout_is_only_for_training_and_the_same_with_and_without_weights():
    ours, theirs = pair(dropout=0.5)
    x = torch.randn(20, 3, 12)
    torch.manual_seed(1)
    output, weights = ours(x, x, x, average_attn_weights=False)
    assert (weights == 0).float().mean() == pytest.approx(0.5, abs=0.05)
    torch.manual_seed(1)
    assert_close(ours(x, x, x, need_weights=False)[0], output)
    assert_agree(ours.eval(), theirs.eval(), x, x, x)


@pytest.mark.parametrize("need_weights", [False, True])
def test_autocast(need_weights):
    ours, theirs = pair(add_bias_kv=True)
    x, options = torch.randn(4, 3, 12), {"attn_mask": torch.randn(4, 4), "need_weights": need_weights}
    with torch.autocast("cpu"):
        assert_close(ours(x.bfloat16(), x, x, **options), theirs(x, x, x, **options), atol=0.05, rtol=0.03)


def test_it_compiles_as_one_graph():
    ours, theirs = pair()
    x, padding = torch.randn(4, 3, 12), mask("bool", 3, 4, dtype=None)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="eager")
    assert_close(compiled(x, x, x, padding, False), theirs(x, x, x, padding, False))


@both_floats
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("batch_first", "norm_first"), [(True, False), (True, True), (False, False)])
def test_a_whole_transformer_gives_torchs_results_through_our_attention(
    batch_first, norm_first, training, dtype, monkeypatch
):
    theirs = torch.nn.Transformer(
        12, 2, 2, 2, 16, 0.0, batch_first=batch_first, norm_first=norm_first, dtype=dtype
    )
    ours = copy.deepcopy(theirs.train(training))
    swap_attention(ours)
    calls = []
    for name in ("attention", "attend_from_first"):
        function = getattr(multihead, name)
        monkeypatch.setattr(multihead, name, lambda *a, f=function, **k: calls.append(f) or f(*a, **k))

    source, target = torch.randn(3, 6, 12, dtype=dtype), torch.randn(3, 4, 12, dtype=dtype)
    if not batch_first:
        source, target = source.transpose(0, 1), target.transpose(0, 1)
    padding = torch.arange(6) >= torch.tensor([[5], [2], [4]])
    # With no padding mask for the memory, the decoder also sees what the encoder leaves in the padding.
    causal = {"tgt_mask": theirs.generate_square_subsequent_mask(4, dtype=dtype)}
    padded = causal | {"src_key_padding_mask": padding}
    for masks in (
        causal,
        padded,
        padded | {"memory_key_padding_mask": padding, "tgt_key_padding_mask": padding[:, :4]},
    ):
        calls.clear()
        with torch.set_grad_enabled(training):
            found, expected = ours(source, target, **masks), theirs(source, target, **masks)
        assert_close(found, expected)
        assert len(calls) == 6
        if training:
            gradients = [
                torch.autograd.grad(output.sin().mean(), list(model.parameters()))
                for output, model in ((found, ours), (expected, theirs))
            ]
            assert_close(*gradients)


def test_an_encoder_layer_in_inference_gives_no_nan_for_a_row_of_padding():
    layer = torch.nn.TransformerEncoderLayer(12, 2, 16, batch_first=True).eval()
    layer.self_attn = MultiheadAttention(12, 2, batch_first=True).eval()
    x, padding = torch.randn(2, 3, 12), torch.tensor([[False], [True]]).expand(2, 3)
    expected = layer(x, src_key_padding_mask=padding)
    with torch.no_grad():
        assert_close(layer(x, src_key_padding_mask=padding), expected)


@pytest.mark.parametrize("need_weights", [False, True])
@torch.no_grad()
def test_nested_input(need_weights):
    x = torch.nested.nested_tensor([torch.randn(n, 12) for n in (3, 5)])
    results = [module.eval()(x, x, x, need_weights=need_weights) for module in pair(batch_first=True)]
    assert_close(*[(output.unbind(), weights) for output, weights in results])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("query", {"query": torch.ones(12)}),
        ("query", {"query": torch.ones(4, 3, 11)}),
        ("query", {"query": torch.ones(4, 3, 12).double()}),
        ("key", {"key": torch.ones(5, 12)}),
        ("batch_first", {"key": torch.ones(5, 2, 12), "value": torch.ones(5, 2, 12)}),
        ("value", {"value": torch.ones(6, 3, 12)}),
        ("attn_mask", {"attn_mask": torch.ones(4, 5).long()}),
        ("attn_mask", {"attn_mask": torch.ones(1, 5)}),
        ("attn_mask", {"attn_mask": torch.ones(3, 4, 5)}),
        ("key_padding_mask", {"key_padding_mask": torch.ones(5, 3).bool()}),
        ("key_padding_mask", {"key_padding_mask": torch.ones(3, 5).byte()}),
        ("is_causal", {"is_causal": True}),
    ],
)
def test_what_torch_refuses_is_refused_by_name_with_an_error_of_its_kind(name, change):
    ours, theirs = pair()
    arguments = {
        "query": torch.ones(4, 3, 12),
        "key": torch.ones(5, 3, 12),
        "value": torch.ones(5, 3, 12),
    } | change
    with pytest.raises(RegardError, match=name) as found:
        ours(**arguments)
    with pytest.raises((RuntimeError, AssertionError)) as expected:
        theirs(**arguments)
    assert isinstance(found.value, expected.type)


@pytest.mark.parametrize(
    ("sizes", "name", "kind"),
    [
        ((0, 2), "embed_dim", ValueError),
        ((12, 0), "num_heads", ValueError),
        ((12, 5), "divisible", AssertionError),
    ],
)
def test_wrong_sizes_are_refused(sizes, name, kind):
    with pytest.raises(kind, match=name) as found:
        MultiheadAttention(*sizes)
    assert isinstance(found.value, RegardError)
