"""What each architecture keeps of the rows that are being decoded."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from regard.nn.cache import KVCache
from regard.nn.models.language import MemoryModel
from regard.nn.models.lstm import LSTMState, LSTMTranslator
from regard.nn.models.memory import joined, picked
from regard.nn.models.model import Model
from regard.nn.models.transformer import Transformer
from regard.protocol import Floats

Texts = Sequence[Sequence[int]]


class Decoding(ABC):
    @abstractmethod
    def join(self, sources: Texts) -> None:
        """Add a row for each source, which only an encoder reads here."""

    @abstractmethod
    def keep(self, rows: list[int]) -> None:
        """Make row i continue old row rows[i]."""

    @abstractmethod
    def step(self, tokens: Tensor) -> Tensor:
        """Append tokens [B], and give the hidden states [B,E]."""

    def aligned(self, weights: Floats | None) -> Floats | None:
        """The last step's self-attention [B,layers,H,S], with each row's padding after its keys."""
        return weights


class LanguageDecoding(Decoding):
    lengths: list[int]  # how many tokens each row has had

    @abstractmethod
    def read(self, tokens: Texts) -> list[Tensor]:
        """Append tokens[i] to row i, and give their hidden states [T,E]."""

    @abstractmethod
    def rewind(self, lengths: list[int]) -> bool:
        """Cut the rows back, if the model can."""


def transformer_decoding(model: Transformer) -> Decoding:
    return DecoderOnlyDecoding(model) if model.encoder is None else TransformerDecoding(model)


class TransformerDecoding(Decoding):
    def __init__(self, model: Transformer) -> None:
        self._model, self._cache = model, KVCache()

    def join(self, sources: Texts) -> None:
        self._cache.join(self._model._start(*_encoded(self._model, sources)))

    def keep(self, rows: list[int]) -> None:
        self._cache.keep(rows)

    def step(self, tokens: Tensor) -> Tensor:
        return self._model.decode(tokens[:, None], cache=self._cache)[:, 0]


class LSTMDecoding(Decoding):
    def __init__(self, model: LSTMTranslator) -> None:
        self._model = model
        self._state: LSTMState = model._start(model.embedding.weight.new_empty(0, 0, model.config.width), [])

    def join(self, sources: Texts) -> None:
        self._state = self._state.joined(self._model._start(*_encoded(self._model, sources)))

    def keep(self, rows: list[int]) -> None:
        self._state = self._state.kept(torch.tensor(rows, dtype=torch.long, device=self._state.keys.device))

    def step(self, tokens: Tensor) -> Tensor:
        return self._model._step(tokens, self._state)


class DecoderOnlyDecoding(LanguageDecoding):
    """The cache has no rows until the first token comes."""

    def __init__(self, model: Transformer) -> None:
        self._model, self._cache, self.lengths = model, KVCache(), []

    def join(self, sources: Texts) -> None:
        if sources:
            self._cache._add_blank(len(sources))
            self.lengths = self.lengths + [0] * len(sources)

    def keep(self, rows: list[int]) -> None:
        self.lengths = [self.lengths[row] for row in rows]
        if self._cache.lengths:
            self._cache.keep(rows)

    def step(self, tokens: Tensor) -> Tensor:
        return self._appended(tokens[:, None], None)[:, 0]

    def read(self, tokens: Texts) -> list[Tensor]:
        padded, counts = _padded(self._model, tokens)
        return [row[:count] for row, count in zip(self._appended(padded, counts), counts, strict=True)]

    def rewind(self, lengths: list[int]) -> bool:
        self._cache._cut(lengths)
        self.lengths = lengths
        return True

    def _appended(self, tokens: Tensor, counts: list[int] | None) -> Tensor:
        states = self._model.decode(tokens, lengths=counts, cache=self._cache)
        self.lengths = self._cache.lengths
        return states


class MemoryDecoding(LanguageDecoding):
    """However many tokens a row has had, it takes no more room than its windows."""

    def __init__(self, model: MemoryModel[Any]) -> None:
        self._model, self._memory, self.lengths = model, model._blank(0), []

    def join(self, sources: Texts) -> None:
        self._memory = joined(self._memory, self._model._blank(len(sources)))
        self.lengths = self.lengths + [0] * len(sources)

    def keep(self, rows: list[int]) -> None:
        if rows != list(range(len(self.lengths))):
            self._memory, self.lengths = picked(self._memory, rows), [self.lengths[row] for row in rows]

    def step(self, tokens: Tensor) -> Tensor:
        states = self._model.decode(tokens[:, None], self._memory)[:, 0]
        self.lengths = [length + 1 for length in self.lengths]
        return states

    def read(self, tokens: Texts) -> list[Tensor]:
        # A memory would take in padding, so rows go together only if they have equally many tokens.
        groups: dict[int, list[int]] = {}
        for row, own in enumerate(tokens):
            groups.setdefault(len(own), []).append(row)
        memory = self._model._blank(0)
        states: list[Tensor] = []
        for rows in groups.values():
            part = picked(self._memory, rows)
            states += self._model.decode(_padded(self._model, [tokens[row] for row in rows])[0], part)
            memory = joined(memory, part)
        places = np.argsort([row for rows in groups.values() for row in rows]).tolist()
        self._memory = picked(memory, places)
        self.lengths = [length + len(own) for length, own in zip(self.lengths, tokens, strict=True)]
        return [states[place] for place in places]

    def rewind(self, lengths: list[int]) -> bool:
        return lengths == self.lengths

    def aligned(self, weights: Floats | None) -> Floats | None:
        if weights is None:
            return None
        seen = self._memory["lengths"].tolist()
        result = np.zeros_like(weights[..., : max(seen)])
        for row, count in enumerate(seen):
            result[row, ..., :count] = weights[row, ..., -count:]
        return result


def _padded(model: Model[Any], texts: Texts) -> tuple[Tensor, list[int]]:
    lengths = [len(text) for text in texts]
    padded = np.zeros((len(texts), max(lengths, default=0)), np.int64)
    for row, text in zip(padded, texts, strict=True):
        row[: len(text)] = text
    return torch.from_numpy(padded).to(model.embedding.weight.device), lengths


def _encoded(model: Transformer | LSTMTranslator, sources: Texts) -> tuple[Tensor, list[int]]:
    padded, lengths = _padded(model, sources)
    return model.encode(padded, lengths=lengths), lengths
