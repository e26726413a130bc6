"""The module of each config in `regard.spec.architectures`, and how search decodes with it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from regard.nn.models.decoding import Decoding, LSTMDecoding, TransformerDecoding
from regard.nn.models.lstm import LSTMTranslator
from regard.nn.models.transformer import Transformer
from regard.spec import LSTMConfig, TransformerConfig
from regard.spec.architectures import ModelConfig

AnyModel = Transformer | LSTMTranslator


class Architecture(NamedTuple):
    model: Callable[..., AnyModel]  # takes the config, and `attention`
    decoding: Callable[[Any], Decoding]  # takes the model


ARCHITECTURES: dict[type[ModelConfig], Architecture] = {
    TransformerConfig: Architecture(Transformer, TransformerDecoding),
    LSTMConfig: Architecture(LSTMTranslator, LSTMDecoding),
}
