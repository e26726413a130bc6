"""The names that a model's files give its special tokens, such as `eos_token`."""

from pathlib import Path

from regard.spec import layout
from regard.spec.settings import Settings

_NAMES = tuple(f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
# What transformers' classes assume.
_BERT = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
_MPNET = {"cls_token": "<s>", "sep_token": "</s>", "pad_token": "<pad>", "mask_token": "<mask>"}
_DEFAULTS = {
    "BertTokenizer": _BERT,
    "DistilBertTokenizer": _BERT,
    "MPNetTokenizer": _BERT | _MPNET,
    "GPT2Tokenizer": dict.fromkeys(("bos_token", "eos_token", "unk_token"), "<|endoftext|>"),
    "LlamaTokenizer": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
}


def named_tokens(folder: Path, settings: Settings, class_name: str) -> dict[str, str]:
    """`settings` are tokenizer_config.json's."""
    layers = [settings]
    if "added_tokens_decoder" not in settings:  # only then does transformers read the older file
        layers.append(Settings.read_optional(folder / layout.SPECIAL_TOKENS))
    tokens = dict(_DEFAULTS.get(class_name.removesuffix("Fast"), {}))
    for layer in layers:
        tokens |= {name: _spelling(layer, name) for name in _NAMES if name in layer.values}
    return {name: token for name, token in tokens.items() if token}


def _spelling(settings: Settings, name: str) -> str:
    if isinstance(settings.get(name), dict):
        return settings.section(name).text("content", "")
    return settings.text(name, "")
