"""The kinds of model that can be stored.

A config is a frozen dataclass with an `architecture` name, a `kind`, `vocab_size`, `max_positions` and
`weight_shapes()`. Listing it here is all that the format, `regard info` and `Checkpoint` need.
"""

from typing import get_args

from regard.spec.config import TransformerConfig
from regard.spec.language_configs import LSTMLanguageConfig, SHARNNConfig, TransformerXLConfig
from regard.spec.lstm_config import LSTMTranslatorConfig

ModelConfig = (
    TransformerConfig | LSTMTranslatorConfig | TransformerXLConfig | SHARNNConfig | LSTMLanguageConfig
)

ARCHITECTURES: dict[str, type[ModelConfig]] = {kind.architecture: kind for kind in get_args(ModelConfig)}
