"""A loaded encoder-decoder."""

from collections.abc import Sequence

import numpy as np

from regard.engine.transformer import Stack
from regard.engine.weights import Weights
from regard.errors import RegardError
from regard.kernels import Precision, Program, ThreadPool, choose_variant
from regard.protocol import Floats, Ids
from regard.spec import Checkpoint, TransformerConfig
from regard.spec.architectures import ModelConfig


def unsupported(config: ModelConfig) -> str | None:
    """What the engine lacks to run this model, if anything."""
    if not isinstance(config, TransformerConfig):
        return f"architecture {config.architecture}"
    if config.kind != "encoder-decoder":
        return f"{config.kind} models"
    if config.positions == "rotary":
        return "rotary positions"
    if any(stack.key_value_width != stack.attention_width for stack in config.stacks.values()):
        return "grouped key/value heads"
    return None


class Model:
    """Weights, threads and the choice of kernels. It holds no decoding state, so any thread may use it."""

    def __init__(
        self, checkpoint: Checkpoint, precision: Precision, threads: int, *, cache: bool = True
    ) -> None:
        """Without `cache`, the packed weights are not kept on disk for the next load."""
        if lacking := unsupported(checkpoint.config):
            raise RegardError(f"{checkpoint.name}: the engine does not run {lacking}")
        assert isinstance(checkpoint.config, TransformerConfig)
        self.name = checkpoint.name
        self.config = checkpoint.config
        self.precision = precision
        self.variant = choose_variant()
        self.pool = ThreadPool(threads)
        weights = Weights(checkpoint, precision, self.pool, cache=cache)
        self.encoder = Stack("encoder", self.config, weights)
        self.decoder = Stack("decoder", self.config, weights)

    def program(self) -> Program:
        return Program(self.variant)

    def logits(self, source: Sequence[int], target: Sequence[int]) -> Floats:
        """[T,V]: the logits after each token of `target`, in one pass with no cache."""
        size = self.decoder.size
        encoding = self.program()
        encoded = self.encoder.describe_sequences(encoding, *_alone(source))
        keys_values = np.empty((size.layers, len(source), 2 * size.attention_width), np.float32)
        for layer in range(size.layers):
            self.decoder.describe_source(encoding, layer, encoded, keys_values[layer])
        encoding.run(self.pool, len(source))

        decoding = self.program()
        spans = np.array([[0, len(target), 0, len(source)]], np.int32)

        def cross(layer: int, queries: Floats, out: Floats) -> None:
            k, v = np.hsplit(keys_values[layer], 2)
            decoding.attention(queries, k, v, spans, out, heads=size.heads, scale=self.decoder.score_scale)

        states = self.decoder.describe_sequences(decoding, *_alone(target), cross)
        logits = np.empty((len(target), self.config.vocab_size), np.float32)
        self.decoder.describe_logits(decoding, states, logits)
        decoding.run(self.pool, len(target))
        return logits


def _alone(tokens: Sequence[int]) -> tuple[Ids, Ids, Ids]:
    """The tokens, positions and spans of one sequence."""
    count = len(tokens)
    return np.array(tokens, np.int32), np.arange(count, dtype=np.int32), np.array([[0, count] * 2], np.int32)
