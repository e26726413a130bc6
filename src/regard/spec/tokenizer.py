"""Text to token ids and back, as the model's own tokenizer does it in transformers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from regard.errors import RegardError
from regard.spec import layout
from regard.spec.settings import Settings

# What `clean_up_tokenization_spaces` joins to the word before, in the order that transformers uses.
_JOINED = (".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re")


class Tokenizer(Protocol):
    """Safe to share between threads and across a fork."""

    @property
    def unknown_id(self) -> int | None:
        """The id that stands for text outside the vocabulary, if there can be any."""

    def encode(self, text: str) -> list[int]:
        """The ids of `text` with the model's special tokens. Text that spells one of those stays text."""

    def encode_target(self, text: str) -> list[int]:
        """The same for text that the model is to write, which Marian cuts differently."""

    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`, without special tokens."""

    def unknown_text(self, text: str) -> list[str]:
        """The stretches of `text` that the vocabulary cannot express."""


class _Backend(Tokenizer, Protocol):
    @property
    def largest_id(self) -> int:
        """The largest id that `encode` can give."""

    @property
    def keeps_spaces(self) -> bool:
        """Whether decoding is exact, so that transformers does not clean up after it."""


class _CheckedTokenizer:
    """Adds to a backend what all of them need."""

    def __init__(self, backend: _Backend, *, join_punctuation: bool) -> None:
        self._backend = backend
        self._joined = _JOINED if join_punctuation else ()
        self.unknown_id = backend.unknown_id

    def encode(self, text: str) -> list[int]:
        return self._backend.encode(_valid(text))

    def encode_target(self, text: str) -> list[int]:
        return self._backend.encode_target(_valid(text))

    def decode(self, ids: Sequence[int]) -> str:
        text = self._backend.decode([int(token) for token in ids])
        for mark in self._joined:
            text = text.replace(f" {mark}", mark.rstrip())
        return text

    def unknown_text(self, text: str) -> list[str]:
        return self._backend.unknown_text(_valid(text))


def load_tokenizer(
    folder: Path, files: layout.FileSet, default_class: str, vocab_size: int | None
) -> Tokenizer:
    """With a `vocab_size`, the tokenizer must fit a model that has so many tokens."""
    settings = Settings.read_optional(folder / layout.TOKENIZER_CONFIG)
    backend = _load_backend(folder, files, settings, default_class)
    if vocab_size is not None:
        _check_size(folder / files[0], backend, vocab_size)
    join_punctuation = settings.flag("clean_up_tokenization_spaces", False) and not backend.keeps_spaces
    return _CheckedTokenizer(backend, join_punctuation=join_punctuation)


def _check_size(path: Path, backend: _Backend, vocab_size: int) -> None:
    if backend.largest_id >= vocab_size:
        raise RegardError(
            f"{path}: it has ids up to {backend.largest_id}, but the model has only "
            f"{vocab_size} tokens; the tokenizer does not match {layout.CONFIG}"
        )
    # Vocabularies are padded and have spare ids, but not on this scale.
    if vocab_size - (count := backend.largest_id + 1) > max(count, 4096):
        raise RegardError(
            f"{path}: it has only {count} tokens, but the model has {vocab_size}; "
            f"the tokenizer does not match {layout.CONFIG}"
        )


def _load_backend(folder: Path, files: layout.FileSet, settings: Settings, default_class: str) -> _Backend:
    """Each library is imported only for a model that needs it."""
    path = folder / files[0]
    if files == layout.TOKENIZER_JSON:
        is_t5 = settings.text("tokenizer_class", default_class).startswith("T5Tokenizer")
        if is_t5 and (twin := folder / layout.T5_PIECES[0]).exists():
            from regard.spec.tokenizer_pieces import T5Pieces

            # For t5-small, SentencePiece gives the same ids eight times as fast, in a third of the memory.
            if (pieces := T5Pieces(twin)).has_vocabulary_of(path):
                return pieces
        from regard.spec.tokenizer_json import from_file

        return from_file(path, is_t5=is_t5)
    _refuse_added_tokens(folder, settings)
    if files == layout.BYTE_PAIRS:
        from regard.spec.tokenizer_json import from_byte_pairs

        return from_byte_pairs(folder, settings.flag("add_prefix_space", False))
    from regard.spec.tokenizer_pieces import MarianPieces, T5Pieces

    settings.require(separate_vocabs=False)
    return MarianPieces(folder) if files == layout.MARIAN_PIECES else T5Pieces(path)


def _refuse_added_tokens(folder: Path, settings: Settings) -> None:
    """Words added in fine-tuning are in no file of pieces, and would silently be cut or dropped."""
    described = settings.section("added_tokens_decoder")
    entries = [described.section(key) for key in described.values]
    special = {entry.text("content", "") for entry in entries if entry.flag("special", False)}
    added = {entry.text("content", "") for entry in entries}
    added |= Settings.read_optional(folder / layout.ADDED_TOKENS).values.keys()
    if words := sorted(word for word in added - special if not (word[:1] == "<" and word[-1:] == ">")):
        raise RegardError(f"{folder}: added tokens such as {words[0]!r} are read only from tokenizer.json")


def _valid(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise RegardError(f"the text is not valid Unicode: it holds {text[error.start]!r}") from None
    return text
