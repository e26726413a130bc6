"""From contents to their translations: protection, pieces, search, checks and back."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from hashlib import sha256

from regard import __version__
from regard.errors import RegardError
from regard.files import StrPath
from regard.search import BeamSearch, GuidedSearch, Hypothesis, Request, search
from regard.spec import DownloadProgress, GenerationSettings, default_translation_model, open_checkpoint
from regard.tasks.alignment import Aligner
from regard.tasks.assembly import Piece, assemble, pieces_of, place_marks
from regard.tasks.loading import RunOptions
from regard.tasks.options import SearchOptions, placed, require_type
from regard.tasks.pieces import cut
from regard.tasks.raw import raw_result
from regard.tasks.repairs import Repairs, Work
from regard.tasks.results import Translated
from regard.tasks.wording import Wording
from regard.text.content import Content, spelled, words_of
from regard.text.languages import word_space
from regard.text.protection import Protected, Protector

# Texts are tokenised, sorted and searched a window at a time, so memory stays flat and results come early.
# A window holds a few batches at least; the batch runs part empty only for the last steps of each.
_WINDOW_CHARACTERS, _SENTENCE_CHARACTERS = 48 * 1024, 256
_GUIDED_BEAMS = 6  # at least: some follow the model, and some the requirements

_Window = list[tuple[str, Content]]
_Find = Callable[[list[Request], int], list[list[Hypothesis]]]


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
        self._checkpoint = checkpoint
        self._wording = Wording(checkpoint.tokenizer, checkpoint.config.max_positions, self.task)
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
        decoder, settings = self._new_decoder(), self._generation(options)
        guided_beams = max(options.beams, _GUIDED_BEAMS)
        searches = {
            False: (BeamSearch(decoder, settings, options.beams), options.beams),
            True: (GuidedSearch(decoder, settings, guided_beams), guided_beams),
        }

        def find(requests: list[Request], characters: int) -> list[list[Hypothesis]]:
            """Either all requests have a guide, or none. Together they count as so many `characters`."""
            is_guided = any(request.guide for request in requests)
            beam_search, beams = searches[is_guided]
            found: list[list[Hypothesis]] = [[]] * len(requests)
            tokens = sum(len(request.source) for request in requests)
            for index, hypotheses in search(beam_search, requests, self._running.sentences_at_once(beams)):
                if not (hypotheses or is_guided):
                    raise RegardError(f"{self._checkpoint.name}: the generation settings ban every token")
                found[index] = hypotheses
                if progress and characters:
                    progress(characters * len(requests[index].source) / tokens)
            return found

        translate = self._translate_raw if options.raw else self._translate
        batch_size = self._running.sentences_at_once(options.beams)
        for window in _windows(contents, max(_WINDOW_CHARACTERS, batch_size * _SENTENCE_CHARACTERS)):
            yield translate(window, options, find)

    def fingerprint(self, options: SearchOptions) -> str:
        """It changes whenever a result could."""
        settings = vars(options) | {"glossary": options.glossary and options.glossary.fingerprint}
        running = self._running.precision, self._running.device
        return sha256(
            ascii((__version__, self._checkpoint.fingerprint, self.task, running, settings)).encode()
        ).hexdigest()

    def _translate_raw(self, window: _Window, options: SearchOptions, find: _Find) -> list[Translated]:
        texts, requests = [spelled(content) for _, content in window], {}
        for index, ((place, _), text) in enumerate(zip(window, texts, strict=True)):
            if text.strip():
                with placed(place):
                    remedy = "without --raw it is cut into sentences"
                    requests[index] = self._wording.request(text, options.max_tokens, remedy)
        found = dict(zip(requests, find([*requests.values()], _size(window)), strict=True))
        return [
            raw_result(
                self._checkpoint.tokenizer, text, requests.get(index), found.get(index, [])[: options.n_best]
            )
            for index, text in enumerate(texts)
        ]

    def _translate(self, window: _Window, options: SearchOptions, find: _Find) -> list[Translated]:
        protector = Protector(self._wording.alphabet, options.glossary, options.protect)
        repairs = Repairs(self._wording, options)
        wholes: list[tuple[Protected, list[Piece]]] = []
        waiting: list[tuple[str, Piece, Work, list[Request]]] = []
        for place, content in window:
            with placed(place):
                whole = protector.protect(content)
                pieces = pieces_of(whole, [*cut(whole, self.task.source, self._wording.fits)])
                works = [(piece, repairs.translate(piece.passage)) for piece in pieces]
                waiting += [(place, piece, work, next(work)) for piece, work in works]
            wholes.append((whole, pieces))

        # Each round searches for all that the pieces ask for. After the first, few are left.
        characters = _size(window)
        while waiting:
            answers = iter(find([request for *_, requests in waiting for request in requests], characters))
            asking, waiting, characters = waiting, [], 0
            for place, piece, work, requests in asking:
                try:
                    with placed(place):
                        waiting.append((place, piece, work, work.send([next(answers) for _ in requests])))
                except StopIteration as done:
                    piece.found = done.value

        place_marks([piece for _, pieces in wholes for piece in pieces], self._aligner, self.task.target)
        return [assemble(*each, options.n_best, word_space(self.task.target)) for each in wholes]

    def _aligner(self) -> Aligner:
        return Aligner(self._checkpoint, self.task, self._new_decoder)

    def _generation(self, options: SearchOptions) -> GenerationSettings:
        settings = self.task.generation
        if not options.raw:  # a minimum length makes a model invent text after a short sentence
            settings = replace(settings, min_tokens=0)
        if options.length_penalty is not None:
            settings = replace(settings, length_penalty=float(options.length_penalty))
        if options.no_repeat_ngram is not None:
            settings = replace(settings, no_repeat_ngram=options.no_repeat_ngram)
        return settings


def _windows(contents: Iterable[tuple[str, Content]], characters: int) -> Iterator[_Window]:
    window: _Window = []
    size = 0
    for place, content in contents:
        window.append((place, content))
        size += len(words_of(content)) + 1
        if size >= characters:
            yield window
            window, size = [], 0
    if window:
        yield window


def _size(window: _Window) -> int:
    return sum(len(words_of(content)) + 1 for _, content in window)
