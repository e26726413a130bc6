"""Learning to predict the next token."""

import math
from collections.abc import Mapping
from dataclasses import asdict

import torch
from torch import Tensor

from regard.nn.models.language import MemoryModel
from regard.train.dropout import RisingDropout
from regard.train.language.batches import UNSCORED, Batches, Segments, in_streams, in_windows
from regard.train.language.models import LanguageModule
from regard.train.language.preparing import Text
from regard.train.language.settings import Reading
from regard.train.objective import Loss, Objective
from regard.train.projection import loss_of

_VALIDATION_TOKENS = 2048  # in a pass
_SHORTEST_STREAM = 4096  # of validation, in tokens: each begins with no memory, which costs a little
_LARGEST_LOSS = 700  # whose perplexity is a float
# Transformer-XL's u and v are stacks of vectors, and the value gate's map only ever meets one vector.
_NOT_HIDDEN = ("embedding", "positions", "position_bias", "u", "v", "value_gate_map")


class LanguageObjective(Objective[Segments]):
    def __init__(self, model: LanguageModule, text: Text, reading: Reading, seed: int) -> None:
        super().__init__(model)
        self._model, self._text, self._segment = model, text, reading.segment
        self._remembers = isinstance(model, MemoryModel)
        self._batches = Batches(text.train, reading.rows, reading.segment, seed, streams=self._remembers)
        self._valid_rows = max(1, _VALIDATION_TOKENS // reading.segment)
        # Models such as Llama 2 were never trained on a window without the token that opens a text.
        self._opening = [] if self._remembers else text.vocabulary.tokenizer.encode("")
        self._dropout = RisingDropout(model, reading.dropout_epochs)

    def batch(self, step: int, parts: int) -> list[Segments | None]:
        self._dropout.advance_to(self.epoch(step))
        return self._batches[step].split(parts)

    def loss(self, part: Segments, memory: dict[str, Tensor]) -> Loss:
        model, device = self._model, self._model.embedding.weight.device
        part = part.opened(self._opening)
        inputs, labels = (torch.tensor(ids, device=device) for ids in (part.inputs, part.labels.ravel()))
        if not part.continues:
            memory.clear()
        states = model.decode(inputs, memory) if isinstance(model, MemoryModel) else model.decode(inputs)
        states = states.flatten(0, 1)
        if UNSCORED in part.labels:
            states, labels = states[labels != UNSCORED], labels[labels != UNSCORED]
        return loss_of(model, states, labels)

    def validate(self) -> Mapping[str, float]:
        tokens, rows, memory = self._text.valid, self._valid_rows, dict[str, Tensor]()
        if self._remembers:
            batches = in_streams(tokens, min(rows, math.ceil(len(tokens) / _SHORTEST_STREAM)), self._segment)
        else:
            batches = in_windows(tokens, rows, self._segment)
        total = sum(self.loss(batch, memory).logged() for batch in batches)
        loss = total / (len(tokens) - 1)
        return {
            "loss": loss,
            "perplexity": math.exp(min(loss, _LARGEST_LOSS)),
            "bits_per_byte": total / math.log(2) / self._text.valid_bytes,
        }

    def epoch(self, step: int) -> float:
        return self._batches.epoch(step)

    def identity(self) -> Mapping[str, object]:
        config = {f"model.{name}": value for name, value in asdict(self._model.config).items()}
        return config | {"the text's checksum": self._text.fingerprint}

    def hidden_matrices(self) -> list[str]:
        return [
            name
            for name, weight in self._model.named_parameters()
            if weight.dim() == 2 and name != "output.weight" and set(name.split(".")).isdisjoint(_NOT_HIDDEN)
        ]
