"""From texts to their translations: pieces, ids, search and back."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from hashlib import sha256

from regard import __version__
from regard.errors import RegardError
from regard.files import StrPath
from regard.search import BeamSearch, Hypothesis, search
from regard.spec import DownloadProgress, GenerationSettings, default_translation_model, open_checkpoint
from regard.tasks.loading import RunOptions
from regard.tasks.options import SearchOptions, require_type
from regard.tasks.pieces import Piece, Pieces
from regard.tasks.results import Translated, Translation
from regard.text.content import Content, Mark, content_of, words_of

# Texts are tokenised, sorted and searched a window at a time, so memory stays flat and results come early.
# A window holds a few batches at least; the batch runs part empty only for the last steps of each.
_WINDOW_CHARACTERS, _SENTENCE_CHARACTERS = 48 * 1024, 256


class Pipeline:
    """A model loaded for one language pair. It keeps nothing between runs."""

    def __init__(
        self,
        model: StrPath | None,
        source: str | None,
        target: str | None,
        prefix: str | None,
        running: RunOptions,
        progress: DownloadProgress | None,
    ) -> None:
        require_type("model", model, str | os.PathLike | None, "a name or a path")
        for name, value in (("source", source), ("target", target), ("prefix", prefix)):
            require_type(name, value, str | None, "a string")
        if prefix and not prefix[-1].isspace():
            prefix += " "
        if model is None:
            if source is None or target is None:
                raise RegardError("name the languages with --from and --to, or a model with -m")
            model = default_translation_model(source, target)
        checkpoint = open_checkpoint(model, progress)
        self.task = checkpoint.translation(source, target, prefix)
        self._tokenizer, self._model = checkpoint.tokenizer, checkpoint.fingerprint
        self._name, self._positions = checkpoint.name, checkpoint.config.max_positions
        self._running, self._new_decoder = running, running.load(checkpoint)
        self.notices = [
            f"{checkpoint.name}: its generation setting {name} is not applied"
            for name in self.task.generation.ignored
        ]

    def run(
        self,
        contents: Iterable[tuple[str, Content]],
        options: SearchOptions,
        progress: Callable[[float], None] | None = None,
    ) -> Iterator[list[Translated]]:
        """Translate (place, content) pairs, in order and a window at a time. Errors name the place.

        `progress` is called with each further number of characters that is done.
        """
        beam_search = BeamSearch(self._new_decoder(), self._generation(options), options.beams)
        batch_size = self._running.sentences_at_once(options.beams)
        for window in _windows(contents, max(_WINDOW_CHARACTERS, batch_size * _SENTENCE_CHARACTERS)):
            texts = [(place, words_of(content)) for place, content in window]
            results = self._translate(texts, options, beam_search, batch_size, progress)
            yield [
                Translated(content_of([result.text, *(m for m in content if isinstance(m, Mark))]), result)
                for (_, content), result in zip(window, results, strict=True)
            ]

    def fingerprint(self, options: SearchOptions) -> str:
        """It changes whenever a result could."""
        settings = vars(options) | {"glossary": options.glossary and options.glossary.fingerprint}
        running = self._running.precision, self._running.device
        return sha256(ascii((__version__, self._model, self.task, running, settings)).encode()).hexdigest()

    def _translate(
        self,
        texts: list[tuple[str, str]],
        options: SearchOptions,
        beam_search: BeamSearch,
        batch_size: int,
        progress: Callable[[float], None] | None,
    ) -> list[Translation]:
        cutter = Pieces(self._tokenizer, self._positions, self.task, options)
        pieces: list[list[Piece]] = []
        for place, text in texts:
            try:
                pieces.append(cutter.cut(text))
            except RegardError as error:
                raise RegardError(f"{place}: {error}") from None

        requests = [piece.request for group in pieces for piece in group]
        found: list[list[Hypothesis]] = [[]] * len(requests)
        characters = sum(len(text) + 1 for _, text in texts)
        tokens = sum(len(request.source) for request in requests)
        for index, hypotheses in search(beam_search, requests, batch_size):
            if not hypotheses:
                raise RegardError(f"{self._name}: the generation settings ban every token")
            found[index] = hypotheses[: options.n_best]
            if progress:
                progress(characters * len(requests[index].source) / tokens)

        in_order = iter(found)
        return [
            cutter.join(text, group, [next(in_order) for _ in group])
            for (_, text), group in zip(texts, pieces, strict=True)
        ]

    def _generation(self, options: SearchOptions) -> GenerationSettings:
        settings = self.task.generation
        if not options.raw:  # a minimum length makes a model invent text after a short sentence
            settings = replace(settings, min_tokens=0)
        if options.length_penalty is not None:
            settings = replace(settings, length_penalty=float(options.length_penalty))
        if options.no_repeat_ngram is not None:
            settings = replace(settings, no_repeat_ngram=options.no_repeat_ngram)
        return settings


def _windows(contents: Iterable[tuple[str, Content]], characters: int) -> Iterator[list[tuple[str, Content]]]:
    window: list[tuple[str, Content]] = []
    size = 0
    for place, content in contents:
        window.append((place, content))
        size += len(words_of(content)) + 1
        if size >= characters:
            yield window
            window, size = [], 0
    if window:
        yield window
