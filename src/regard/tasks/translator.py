"""Translating texts and files."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from itertools import chain

from regard.errors import RegardError
from regard.files import StrPath
from regard.tasks.documents import choose_format, open_document
from regard.tasks.loading import RunOptions
from regard.tasks.options import DEFAULT_BEAMS, SearchOptions, require_type
from regard.tasks.pipeline import Pipeline
from regard.tasks.results import Translation
from regard.text.content import Content, content_of


class Translator:
    """Translates one language pair. Threads may share it, and on the engine it works after a fork."""

    def __init__(
        self,
        model: StrPath | None = None,
        *,
        source: str | None = None,
        target: str | None = None,
        precision: str = "auto",
        threads: int | None = None,
        batch_size: int | None = None,
        device: str = "cpu",
        prefix: str | None = None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> None:
        """Load `model`: a hub name, `name@revision` or a folder. Without it, the languages choose one.

        `batch_size` is the number of sentences in work at once; on the engine, neither it nor `threads`
        changes a result. A `device` other than "cpu" runs through PyTorch, as does a model that the engine
        cannot run. `prefix` replaces the text that the model expects before each sentence. `progress` is
        called with a file's name, its bytes done and its size (0 if unknown) while it is downloaded or
        translated.
        """
        running = RunOptions(precision=precision, threads=threads, batch_size=batch_size, device=device)
        if not (progress is None or callable(progress)):
            raise RegardError(f"progress must be a function, not {type(progress).__name__}")
        self._pipeline = Pipeline(model, source, target, prefix, running, progress)
        self._progress = progress
        self._load_again = partial(
            Translator, model, source=source, target=target, prefix=prefix, **asdict(running)
        )
        for notice in self._pipeline.notices:
            warnings.warn(notice, stacklevel=2)

    def __reduce__(self) -> tuple[Callable[[], "Translator"], tuple[()]]:
        """A pickle holds the arguments alone: the other process maps the same cached weights."""
        return self._load_again, ()

    @property
    def source(self) -> str | None:
        """The source language, unless neither the caller nor the model named it."""
        return self._pipeline.task.source

    @property
    def target(self) -> str | None:
        return self._pipeline.task.target

    def translate(
        self,
        texts: Iterable[str],
        *,
        beams: int = DEFAULT_BEAMS,
        raw: bool = False,
        n_best: int = 1,
        length_penalty: float | None = None,
        no_repeat_ngram: int | None = None,
        max_tokens: int | None = None,
    ) -> list[Translation]:
        """A result for each text, in order. One beam is greedy search.

        A text is translated a sentence at a time, and a line break ends one; with `raw` it goes to the model
        whole. `length_penalty` and `no_repeat_ngram` default to the checkpoint's settings, and
        `max_tokens`, which bounds each sentence's translation, to three times its length and 16 more.
        """
        options = SearchOptions(
            beams=beams,
            raw=raw,
            n_best=n_best,
            length_penalty=length_penalty,
            no_repeat_ngram=no_repeat_ngram,
            max_tokens=max_tokens,
        )
        if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
            raise RegardError(f"texts must be a list of strings, not {type(texts).__name__}")
        return [done.translation for done in chain.from_iterable(self._pipeline.run(_placed(texts), options))]

    def translate_file(
        self,
        path: StrPath,
        output: StrPath,
        *,
        format: str | None = None,
        beams: int = DEFAULT_BEAMS,
        raw: bool = False,
        length_penalty: float | None = None,
        no_repeat_ngram: int | None = None,
        max_tokens: int | None = None,
    ) -> list[str]:
        """Write the translation of a file to `output`, and return the warnings, each with its line.

        `format` is "text" or "lines", which `raw` implies. `output` is replaced only once all is done.
        """
        options = SearchOptions(
            beams=beams,
            raw=raw,
            length_penalty=length_penalty,
            no_repeat_ngram=no_repeat_ngram,
            max_tokens=max_tokens,
        )
        for name, value in (("path", path), ("output", output)):
            require_type(name, value, str | os.PathLike, "a path")
        with open_document(path, output, choose_format(path, format, raw)) as document:
            found = []
            for part in document.translate(self._pipeline, options, self._progress):
                document.write(part.text)
                found += part.warnings
        return found


def _placed(texts: Iterable[str]) -> Iterator[tuple[str, Content]]:
    for index, text in enumerate(texts):
        require_type(f"texts[{index}]", text, str, "a string")
        yield f"texts[{index}]", content_of([text])
