"""A model's folder, opened and checked."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from regard.errors import RegardError
from regard.spec import layout
from regard.spec.families import identify
from regard.spec.generation import GenerationSettings, read_generation
from regard.spec.hub import find_model
from regard.spec.hub_client import DownloadProgress
from regard.spec.languages import normalize_language
from regard.spec.reading import brief, open_file
from regard.spec.settings import Settings
from regard.spec.tokenizer import Tokenizer, load_tokenizer
from regard.spec.translation import (
    ANY,
    Direction,
    TranslationTask,
    describe,
    matching,
    task_directions,
    tokenizer_directions,
)
from regard.spec.vocabulary import language_tokens, read_vocabulary
from regard.spec.weights import Weights


def open_checkpoint(model: str | os.PathLike[str], progress: DownloadProgress | None = None) -> "Checkpoint":
    """Open a folder, a hub name or `name@revision`. A model that is in the hub's cache needs no network."""
    return Checkpoint(find_model(model, progress), os.fspath(model))


class Checkpoint:
    """Opening reads settings and headers only; tensors and the tokenizer are read on demand."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.folder = folder = folder.absolute()
        present = layout.list_files(folder)
        if layout.CONFIG not in present:
            raise RegardError(f"{folder}: not a model's folder: it has no {layout.CONFIG}")
        self._settings = Settings.read(folder / layout.CONFIG)
        self._family, declared = identify(self._settings)
        self.family = self._family.name

        self._weights = Weights(folder / layout.choose_weights(folder, present), self._family, declared)
        self.config = self._weights.config
        self.fingerprint = self._fingerprint()

        self._tokenizer_files = layout.choose_tokenizer(folder, present, self._family.tokenizer_files)
        for file in self._tokenizer_files:
            with open_file(folder / file):
                pass  # opening refuses a dangling link and a Git LFS pointer
        self._tokenizer_settings = Settings.read_optional(folder / layout.TOKENIZER_CONFIG)

        self._generation_layers = self._read_generation_layers(present)
        self.generation = self._generation(None)

    def read(self, name: str) -> NDArray[np.float32]:
        """One of `config.weight_shapes()`, as a new contiguous array."""
        return self._weights.read(name)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(
            self.folder,
            self._tokenizer_files,
            self._tokenizer_settings,
            self._family.tokenizer_class,
            self.config.vocab_size,
        )

    @property
    def language_pairs(self) -> tuple[tuple[str, str], ...]:
        """The (source, target) pairs that the model declares, with "*" for a side that it leaves open."""
        return tuple(sorted({(d.source, d.target) for d in self._directions} - {(ANY, ANY)}))

    def translation(
        self, source: str | None, target: str | None, prefix: str | None = None
    ) -> TranslationTask:
        """How to translate a pair. A language may be None where the model leaves no choice.

        A `prefix` replaces the model's own and allows any pair, since fine-tuning seldom updates a config.
        """
        found = matching(self._directions, source, target)
        source, target = (None if code is None else normalize_language(code) for code in (source, target))
        if len(found) != 1 and prefix is None:
            raise self._refusal(source, target, ambiguous=bool(found))
        direction = found[0] if len(found) == 1 else Direction(ANY, ANY)
        return TranslationTask(
            source=source or (None if direction.source == ANY else direction.source),
            target=target or (None if direction.target == ANY else direction.target),
            prefix=direction.prefix if prefix is None else prefix,
            generation=self._generation(direction.settings),
        )

    @cached_property
    def _directions(self) -> list[Direction]:
        tasks = self._settings.section("task_specific_params")
        if tasks.values or self._family.standard_tasks:
            return task_directions(
                tasks if tasks.values else Settings(tasks.path, self._family.standard_tasks)
            )
        tokens = []
        if self._tokenizer_files == layout.MARIAN_PIECES:
            tokens = language_tokens(read_vocabulary(self.folder / self._tokenizer_files[0]))
        return tokenizer_directions(self._tokenizer_settings, tokens)

    def _refusal(self, source: str | None, target: str | None, *, ambiguous: bool) -> RegardError:
        if not self._directions:
            tasks = brief(", ".join(self._settings.section("task_specific_params").values))
            return RegardError(f"{self.name} is not a translation model (it does {tasks}); name one with -m")
        able = describe(self._directions)
        if ambiguous:
            return RegardError(f"{self.name} translates {able}; choose a pair with --from and --to")
        asked = " ".join(f"{word} {code}" for word, code in (("from", source), ("to", target)) if code)
        remedy = "name another model with -m"
        if self.family == "t5":
            remedy += ", or give --prefix if this one was trained for the pair"
        return RegardError(f"{self.name} cannot translate {asked}, only {able}; {remedy}")

    def _read_generation_layers(self, present: set[str]) -> list[Settings]:
        """generation_config.json replaces config.json, except for the tokens that every search needs."""
        layers = [self._settings]
        if layout.GENERATION_CONFIG in present:
            tokens = {key: self._settings.get(key) for key in ("decoder_start_token_id", "eos_token_id")}
            layers = [
                Settings.read(self.folder / layout.GENERATION_CONFIG),
                Settings(self._settings.path, tokens),
            ]
        return [*layers, Settings(self._settings.path, self._family.generation_defaults)]

    def _generation(self, task: Settings | None) -> GenerationSettings:
        layers = self._generation_layers if task is None else [task, *self._generation_layers]
        return read_generation(layers, self.config.vocab_size)

    def _fingerprint(self) -> str:
        files = [(path.resolve(), path.stat()) for path in self._weights.files]
        facts = self.config, [(str(path), status.st_size, status.st_mtime_ns) for path, status in files]
        return xxhash.xxh3_128_hexdigest(ascii(facts).encode())
