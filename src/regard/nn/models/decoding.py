"""What each architecture keeps of the rows that are being decoded."""

from typing import Protocol

import torch
from torch import Tensor

from regard.nn.cache import KVCache
from regard.nn.models.lstm import LSTMState, LSTMTranslator
from regard.nn.models.transformer import Transformer


class Decoding(Protocol):
    def join(self, memory: Tensor, lengths: list[int]) -> None:
        """Add a row for each encoded source in `memory` [B,S,E]."""

    def keep(self, rows: list[int]) -> None:
        """Make row i continue old row rows[i]."""

    def step(self, tokens: Tensor) -> Tensor:
        """Append tokens [B], and give the hidden states [B,E]."""


class TransformerDecoding:
    def __init__(self, model: Transformer) -> None:
        self._model, self._cache = model, KVCache()

    def join(self, memory: Tensor, lengths: list[int]) -> None:
        self._cache.join(self._model._start(memory, lengths))

    def keep(self, rows: list[int]) -> None:
        self._cache.keep(rows)

    def step(self, tokens: Tensor) -> Tensor:
        return self._model.decode(tokens[:, None], cache=self._cache)[:, 0]


class LSTMDecoding:
    def __init__(self, model: LSTMTranslator) -> None:
        self._model = model
        self._state: LSTMState = model._start(model.embedding.weight.new_empty(0, 0, model.config.width), [])

    def join(self, memory: Tensor, lengths: list[int]) -> None:
        self._state = self._state.joined(self._model._start(memory, lengths))

    def keep(self, rows: list[int]) -> None:
        self._state = self._state.kept(torch.tensor(rows, dtype=torch.long, device=self._state.keys.device))

    def step(self, tokens: Tensor) -> Tensor:
        return self._model._step(tokens, self._state)
