"""From contents to their translations, a window at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from hashlib import sha256

from regard import __version__
from regard.errors import RegardError
from regard.files import StrPath
from regard.kernels import choose_variant
from regard.search import BeamSearch, GuidedSearch, Hypothesis, Request, search
from regard.spec import DownloadProgress, GenerationSettings
from regard.tasks.loading import RunOptions
from regard.tasks.options import SearchOptions
from regard.tasks.results import Translated
from regard.tasks.translation.opening import open_translation
from regard.tasks.translation.raw import translate_raw
from regard.tasks.translation.requests import Find, Window
from regard.text.content import Content, words_of

# Texts are tokenised, sorted and searched a window at a time, so memory stays flat and results come early.
# A window holds a few batches at least; the batch runs part empty only for the last steps of each.
_WINDOW_CHARACTERS, _SENTENCE_CHARACTERS = 48 * 1024, 256
_GUIDED_BEAMS = 6  # at least: some follow the model, and some the requirements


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
        checkpoint, self.task = open_translation(model, source, target, prefix, progress)
        self._checkpoint = checkpoint
        _ = checkpoint.tokenizer  # a damaged one is refused now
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

        translate = partial(translate_raw, self._checkpoint, self.task) if options.raw else self._guarded
        batch_size = self._running.sentences_at_once(options.beams)
        for window in _windows(contents, max(_WINDOW_CHARACTERS, batch_size * _SENTENCE_CHARACTERS)):
            yield translate(window, options, find)

    def fingerprint(self, options: SearchOptions) -> str:
        """It changes whenever a result could."""
        settings = vars(options) | {"glossary": options.glossary and options.glossary.fingerprint}
        running = self._running.precision, self._running.device, choose_variant()
        facts = __version__, self._checkpoint.fingerprint, self.task, running, settings
        return sha256(ascii(facts).encode()).hexdigest()

    @cached_property
    def _guarded(self) -> Callable[[Window, SearchOptions, Find], list[Translated]]:
        from regard.tasks.translation.guarded import Guarded  # which --raw starts sooner without

        return Guarded(self._checkpoint, self.task, self._new_decoder).translate

    def _generation(self, options: SearchOptions) -> GenerationSettings:
        settings = self.task.generation
        if not options.raw:  # a minimum length makes a model invent text after a short sentence
            settings = replace(settings, min_tokens=0)
        if options.length_penalty is not None:
            settings = replace(settings, length_penalty=float(options.length_penalty))
        if options.no_repeat_ngram is not None:
            settings = replace(settings, no_repeat_ngram=options.no_repeat_ngram)
        return settings


def _windows(contents: Iterable[tuple[str, Content]], characters: int) -> Iterator[Window]:
    window: Window = []
    size = 0
    for place, content in contents:
        window.append((place, content))
        size += len(words_of(content)) + 1
        if size >= characters:
            yield window
            window, size = [], 0
    if window:
        yield window
