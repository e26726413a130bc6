"""BLEU and chrF of a model in training, quickly."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sacrebleu.metrics.base import Metric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from regard.search import BeamSearch, Request, search
from regard.spec import normalize_language, open_checkpoint
from regard.tasks.loading import RunOptions
from regard.train.data import Pairs

_SENTENCES_AT_ONCE = 256


class Examiner:
    """Translates the validation set greedily, as `regard translate --raw --beams 1` would."""

    def __init__(self, pairs: Pairs, references: Sequence[str], language: str, positions: int | None) -> None:
        batch = pairs.gather(np.arange(len(pairs)))
        sources = np.split(batch.source, batch.source_lengths.cumsum()[:-1])
        # An untrained model never ends a sentence, so each gets little more room than it should need.
        ratio = len(batch.target) / len(batch.source)
        limits = np.minimum(1.5 * ratio * batch.source_lengths + 10, positions or np.inf)
        self._requests = [Request(ids.tolist(), int(n)) for ids, n in zip(sources, limits, strict=True)]
        self._metrics: dict[str, Metric] = {
            "bleu": _bleu(references, language),
            "chrf": CHRF(references=[references]),
        }

    def scores(self, folder: Path, device: torch.device) -> dict[str, float]:
        """Of the model that is stored in `folder`."""
        checkpoint = open_checkpoint(folder)
        assert checkpoint.generation is not None
        running = RunOptions(threads=torch.get_num_threads(), device=str(device))
        greedy = BeamSearch(running.load(checkpoint, cache=False)(), checkpoint.generation, beams=1)
        texts = [""] * len(self._requests)
        for index, found in search(greedy, self._requests, _SENTENCES_AT_ONCE):
            texts[index] = checkpoint.tokenizer.decode(found[0].tokens) if found else ""
        return {name: metric.corpus_score(texts, None).score for name, metric in self._metrics.items()}


def _bleu(references: Sequence[str], language: str) -> BLEU:
    # With no matching 4-gram, smoothed scores differ by chance. At 0 they tie, and the loss decides.
    bleu = partial(BLEU, smooth_method="none", force=True, references=[references])
    try:
        return bleu(trg_lang=normalize_language(language))
    except RuntimeError:  # the word splitter for Japanese or Korean is not installed
        return bleu(tokenize="char")
