"""Which tokens may not come next, and which must.

A history [B,L] holds each row's tokens from the start token on, and `lengths` [B] says how many are real.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from regard.protocol import NO_TOKEN, Floats, Ids, Rows, Step
from regard.spec import GenerationSettings


class Rules:
    def __init__(self, settings: GenerationSettings) -> None:
        self._settings = settings
        # Banned sequences by length, so that each length takes one comparison.
        sizes = {len(sequence) for sequence in settings.banned}
        self._sequences = [np.array([s for s in settings.banned if len(s) == size]) for size in sizes]

    def banned(self, history: Ids, lengths: Rows) -> Ids | None:
        """[B,n], padded with NO_TOKEN."""
        settings = self._settings
        bans = [_completions(history, lengths, sequences) for sequences in self._sequences]
        if 0 < settings.no_repeat_ngram <= history.shape[1]:
            bans.append(_repeats(history, lengths, settings.no_repeat_ngram))
        if settings.min_tokens:
            bans.append(np.where(lengths[:, None] <= settings.min_tokens, settings.end_tokens, NO_TOKEN))
        return np.hstack(bans, dtype=np.int32) if bans else None

    def force(self, step: Step, lengths: Rows, limits: Rows) -> tuple[Ids, Floats]:
        """The step's tokens and scores. A forced token is certain, and its row's only choice."""
        tokens, scores = step.tokens, step.scores
        for token, due in ((self._settings.forced_first, 1), (self._settings.forced_last, limits)):
            if token is not None:
                rows = lengths == due
                tokens[rows, 0], scores[rows, 0], scores[rows, 1:] = token, 0, -np.inf
        return tokens, scores


def _last(history: Ids, lengths: Rows, count: int) -> Ids:
    """[B,1,count]: each row's last tokens, which mean nothing where the row has fewer."""
    return np.take_along_axis(history, np.maximum(lengths[:, None] + np.arange(-count, 0), 0), 1)[:, None]


def _completions(history: Ids, lengths: Rows, sequences: Ids) -> Ids:
    size = sequences.shape[1]
    begun = (sequences[:, :-1] == _last(history, lengths, size - 1)).all(-1) & (lengths[:, None] >= size)
    return np.where(begun, sequences[:, -1], NO_TOKEN)


def _repeats(history: Ids, lengths: Rows, size: int) -> Ids:
    ngrams = sliding_window_view(history, size, axis=1)
    real = np.arange(ngrams.shape[1]) + size <= lengths[:, None]
    begun = (ngrams[..., :-1] == _last(history, lengths, size - 1)).all(-1) & real
    return np.where(begun, ngrams[..., -1], NO_TOKEN)
