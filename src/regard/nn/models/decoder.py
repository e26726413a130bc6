"""torch's side of the search protocol."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from regard.errors import RegardError
from regard.nn.models.architectures import ARCHITECTURES, AnyModel
from regard.nn.models.failures import plain_memory_errors
from regard.nn.models.loading import with_weights
from regard.nn.recording import record_attention
from regard.protocol import NO_TOKEN, Floats, Ids, Rows, Step
from regard.spec import Checkpoint

# Recording hears every call of a layer, so the decoders of one model take turns.
_TURNS: WeakKeyDictionary[AnyModel, threading.Lock] = WeakKeyDictionary()


class TorchDecoder:
    """A `regard.protocol.Decoder` for an encoder-decoder in eval mode. Many can share one model.

    Unlike the engine's, a row's results depend on the other rows in their last bits.
    """

    def __init__(self, model: AnyModel, name: str = "the model") -> None:
        if model.config.kind != "encoder-decoder" or model.training:
            raise RegardError(f"{name}: search needs an encoder-decoder in eval mode")
        self._model, self._name, self._device = model, name, model.embedding.weight.device
        self._turn = _TURNS.setdefault(model, threading.Lock())
        self._decoding = ARCHITECTURES[type(model.config)].decoding(model)
        self._source_lengths: Rows = np.empty(0, np.intp)

    def join(self, sources: Sequence[Sequence[int]]) -> None:
        lengths = [len(source) for source in sources]
        padded = np.zeros((len(sources), max(lengths, default=0)), np.int32)
        for row, source in zip(padded, sources, strict=True):
            row[: len(source)] = source
        with self._running():
            memory = self._model.encode(self._tensor(padded), lengths=lengths)
            self._decoding.join(memory, lengths)
        self._source_lengths = np.append(self._source_lengths, np.array(lengths, np.intp))

    def keep(self, rows: Rows) -> None:
        with self._running():
            self._decoding.keep(rows.tolist())
        self._source_lengths = self._source_lengths[rows]

    def step(
        self,
        tokens: Ids,
        *,
        k: int,
        banned: Ids | None = None,
        renormalize: bool = False,
        named: Ids | None = None,
        logits: bool = False,
        attention: bool = False,
    ) -> Step:
        model = self._model
        with self._running(), ExitStack() as recording:
            recorded = recording.enter_context(record_attention(model)) if attention else {}
            all_logits = model.logits(self._decoding.step(self._tensor(tokens))).float()
            if not all_logits.amax(1).isfinite().all():
                raise RegardError(f"{self._name}: the model's numbers overflow, so its weights are damaged")
            allowed = all_logits if banned is None else _without(all_logits, self._tensor(banned))
            # If every token is banned, each must still score -inf.
            normalizers = (allowed if renormalize else all_logits).logsumexp(1, True).nan_to_num(neginf=0)
            best, best_logits = _top(allowed, k)

            named_scores = None
            if named is not None:
                named_scores = _array(all_logits.gather(1, self._tensor(named).clamp(min=0)) - normalizers)
                named_scores[named == NO_TOKEN] = -np.inf
            return Step(
                best,
                best_logits - _array(normalizers),
                named_scores,
                _array(all_logits) if logits else None,
                _newest(recorded, "self_attention", None) if attention else None,
                _newest(recorded, "cross_attention", self._source_lengths.max()) if attention else None,
            )

    def _tensor(self, ids: Ids) -> Tensor:
        return torch.tensor(ids, dtype=torch.long, device=self._device)

    @contextmanager
    def _running(self) -> Iterator[None]:
        with self._turn, torch.inference_mode(), plain_memory_errors():
            yield


def load_decoders(
    checkpoint: Checkpoint, device: str, bfloat16: bool, threads: int | None
) -> Callable[[], TorchDecoder]:
    """Load the model once, and give what makes a decoder of it."""
    if threads is not None:
        torch.set_num_threads(threads)
    with plain_memory_errors():
        model = with_weights(checkpoint, torch.device(device), torch.bfloat16 if bfloat16 else torch.float32)
    return partial(TorchDecoder, model, checkpoint.name)


def _without(logits: Tensor, banned: Tensor) -> Tensor:
    # NO_TOKEN lands in a spare first column.
    return torch.nn.functional.pad(logits, (1, 0)).scatter_(1, banned - NO_TOKEN, -torch.inf)[:, 1:]


def _top(logits: Tensor, k: int) -> tuple[Ids, Floats]:
    """The k largest of each row. `topk` may return any of equal values, so it only sets the bar."""
    bar = logits.topk(min(k, logits.shape[1])).values[:, -1:].clamp(min=torch.finfo(logits.dtype).min)
    places = (logits >= bar).nonzero()
    values, (rows, tokens) = _array(logits[places[:, 0], places[:, 1]]), places.cpu().numpy().T
    order = np.lexsort((tokens, -values, rows))
    ranks = np.arange(len(rows)) - rows.searchsorted(rows)
    best, best_values = np.zeros((len(logits), k), np.int32), np.full((len(logits), k), -np.inf, np.float32)
    chosen, place = order[ranks < k], (rows[ranks < k], ranks[ranks < k])
    best[place], best_values[place] = tokens[chosen], values[chosen]
    return best, best_values


def _newest(recorded: dict[str, list[Tensor]], kind: str, keys: int | None) -> Floats | None:
    """[B,layers,H,keys], if the decoder has such layers. The encoder's were not called."""
    layers = [calls[0][:, :, 0, :keys] for name, calls in recorded.items() if calls and name.endswith(kind)]
    return _array(torch.stack(layers, 1)) if layers else None


def _array(x: Tensor) -> Floats:
    return x.float().cpu().numpy()
