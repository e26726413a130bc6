"""An encoder-decoder on the engine in one pass with no cache: the reference for stepping."""

import numpy as np

from regard.engine.network import Inputs
from regard.engine.sequences import WholeSequences


def logits_of(model, source, target):
    """[T,V]: the logits after each token of `target`."""
    encoder, decoder = model.encoder, model.decoder
    encoding, attending = model.program(), decoder.attending
    past = WholeSequences(encoding, encoder.attending, span(source, source), causal=False)
    encoded = encoder.describe(encoding, alone(encoder, source), past)
    entries = np.empty((attending.layers, len(source), attending.entry_width), np.float32)
    for layer in range(attending.layers):
        decoder.describe_source(encoding, layer, encoded, entries[layer])
    encoding.run(model.pool, len(source))

    decoding = model.program()
    past = WithSource(decoding, attending, span(target, target), entries, span(target, source))
    states = decoder.describe(decoding, alone(decoder, target), past)
    logits = np.empty((len(target), model.config.vocab_size), np.float32)
    decoder.describe_logits(decoding, states, logits)
    decoding.run(model.pool, len(target))
    return logits


def alone(network, tokens):
    inputs = Inputs(network.attending, len(tokens))
    inputs.fill(tokens, np.arange(len(tokens), dtype=np.int32))
    return inputs


def span(queries, keys):
    return np.array([[0, len(queries), 0, len(keys)]], np.int32)


class WithSource(WholeSequences):
    """A decoder's sequences, given each layer's keys and values of their sources."""

    def __init__(self, program, attending, spans, source, source_spans):
        super().__init__(program, attending, spans, causal=True)
        self._source, self._source_spans = source, source_spans

    def cross(self, layer, queries, out):
        attending = self._attending
        k, v = attending.split(self._source[layer])
        self._program.attention(
            queries, k, v, self._source_spans, out, heads=attending.heads, scale=attending.scale
        )
