"""Cutting a text into the pieces that a model sees, and putting their translations back together."""

import heapq
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from regard.errors import RegardError
from regard.search import Hypothesis, Request
from regard.spec import Tokenizer, TranslationTask
from regard.tasks.options import SearchOptions
from regard.tasks.results import Alternative, Translation
from regard.text.sentences import has_letters, split_clauses, split_sentences

# On long runs of clauses, t5-small leaves out next to nothing at 96 tokens a piece, and a ninth at 128.
_PIECE_TOKENS = 80
# For models with relative positions, which have no limit of their own.
_MAX_SOURCE_TOKENS = 4096
_WITHOUT_SPACES = ("ja", "zh")


@dataclass(frozen=True)
class Piece:
    start: int
    end: int
    request: Request


class Pieces:
    def __init__(
        self, tokenizer: Tokenizer, positions: int | None, task: TranslationTask, options: SearchOptions
    ) -> None:
        self._tokenizer, self._task, self._options = tokenizer, task, options
        self._positions = positions
        # The translation needs positions too, and may be the longer.
        room = min(_PIECE_TOKENS, (self._positions or _MAX_SOURCE_TOKENS) // 2)
        self._longest_piece = len(self._encode("")) + room

    def cut(self, text: str) -> list[Piece]:
        """The pieces to translate, in order. What lies between them is copied."""
        if self._options.raw:
            return [self._piece(0, len(text), self._encode(text))] if text.strip() else []
        pieces = []
        for start, end in split_sentences(text, self._task.source):
            if not has_letters(text[start:end]):
                continue
            if len(ids := self._encode(text[start:end])) <= self._longest_piece:
                pieces.append(self._piece(start, end, ids))
                continue
            for first, last in split_clauses(text[start:end], self._fits):
                if has_letters(clause := text[start + first : start + last]):
                    pieces.append(self._piece(start + first, start + last, self._encode(clause)))
        return pieces

    def join(self, text: str, pieces: Sequence[Piece], found: Sequence[list[Hypothesis]]) -> Translation:
        """`found` holds each piece's hypotheses, the best first."""
        n_best = self._options.n_best
        # Each choice is (score, its earlier choice, its last part): joining at the end keeps this linear.
        choices: list[_Choice] = [(0.0, None, "")]
        warnings: list[str] = []
        position = 0
        for piece, hypotheses in zip(pieces, found, strict=True):
            gap, source = text[position : piece.start], text[piece.start : piece.end]
            if position and not gap and self._task.target not in _WITHOUT_SPACES:
                gap = " "
            outputs = [(self._decode(hypothesis), hypothesis.score) for hypothesis in hypotheses]
            warnings += self._losses(source, piece.request, hypotheses[0], outputs[0][0])
            stand_in = "" if self._options.raw else source
            longer = (
                (earlier[0] + score, earlier, gap + (output or stand_in))
                for earlier, (output, score) in product(choices, outputs)
            )
            choices = heapq.nlargest(n_best, longer, key=lambda choice: choice[0])
            position = piece.end
        alternatives = [Alternative(_spelled(choice) + text[position:], choice[0]) for choice in choices]
        return Translation(alternatives[0].text, alternatives[0].score, warnings, alternatives)

    def _encode(self, text: str) -> list[int]:
        if not self._options.raw:
            # Models learn composed letters, and few know the minus sign, whose loss changes a number.
            text = unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-")
        return self._tokenizer.encode(self._task.prefix + text)

    def _decode(self, hypothesis: Hypothesis) -> str:
        text = self._tokenizer.decode(hypothesis.tokens)
        return text if self._options.raw else text.strip()

    def _fits(self, text: str) -> bool:
        return len(self._encode(text)) <= self._longest_piece

    def _piece(self, start: int, end: int, ids: list[int]) -> Piece:
        if len(ids) > (most := self._positions or _MAX_SOURCE_TOKENS):
            remedy = "without --raw it is cut into sentences" if self._options.raw else "shorten the prefix"
            raise RegardError(f"the text has {len(ids):,} tokens, and the model takes {most:,}; {remedy}")
        # Tied to the source, so that a long sentence is not cut short and a loop ends soon.
        max_tokens = self._options.max_tokens or 3 * len(ids) + 16
        return Piece(start, end, Request(ids, min(max_tokens, self._positions or max_tokens)))

    def _losses(self, source: str, request: Request, best: Hypothesis, output: str) -> list[str]:
        unknown, losses = self._tokenizer.unknown_id, []
        quoted = repr(source if len(source) <= 40 else source[:39] + "…")
        if unknown in request.source:
            stretches = ", ".join(map(repr, dict.fromkeys(self._tokenizer.unknown_text(source))))
            losses.append(f"the model cannot read {stretches[:80] or 'part of it'}, so that may be missing")
        elif unknown in best.tokens:
            losses.append("the model could not spell part of the translation, so that is missing")
        # Tokenizers fold superscripts and fractions into plain digits, so 10⁶ becomes 106.
        if folded := {c for c in set(source) - set(output) if unicodedata.category(c) == "No"}:
            losses.append(f"{' '.join(sorted(folded))} did not come through, so a number may be wrong")
        if not best.complete:
            losses.append(f"the translation was cut at {request.max_tokens} tokens, and may repeat itself")
        if not output:
            losses.append("the model gave nothing" + ("" if self._options.raw else ", so the source is kept"))
        return [f"{quoted}: {loss}" for loss in losses]


_Choice = tuple[float, "_Choice | None", str]


def _spelled(choice: _Choice | None) -> str:
    parts = []
    while choice:
        _, choice, part = choice
        parts.append(part)
    return "".join(reversed(parts))
