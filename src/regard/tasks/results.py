"""What the tasks give back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from regard.text.content import Content

if TYPE_CHECKING:
    from regard.protocol import Floats

FinishReason = Literal["end_token", "stop_string", "max_tokens", "context_full", "all_banned", "abandoned"]


@dataclass(frozen=True)
class Alternative:
    """One of the best translations of a text, scored like a `Translation`."""

    text: str
    score: float


@dataclass(frozen=True)
class Translation:
    """What `Translator.translate` gives for a text."""

    text: str
    score: float  # log-probability / length^length_penalty, summed over the sentences; nearer 0 is better
    warnings: list[str]  # what may be missing from `text`
    alternatives: list[Alternative]  # the `n_best` best, starting with `text`


@dataclass(frozen=True)
class Translated:
    """A translation with its markup, for a format to write."""

    content: Content
    translation: Translation  # with the markup spelled out
    fallbacks: tuple[str, ...] = ()  # the repairs that it needed, each named once
    # Each sentence that the model has just translated, and its translation, as both texts spell them.
    sentences: tuple[tuple[str, str], ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Summary:
    """What a `Summarizer` gives for a text."""

    text: str
    warnings: list[str]


@dataclass(frozen=True)
class TokenScore:
    """A generated token, and how likely the model found it."""

    token: int
    bytes: bytes  # which may be part of a character
    logprob: float  # the model's own, before any penalty, temperature or filter
    alternatives: tuple["TokenScore", ...] = ()  # the likeliest tokens for this place, the best first


@dataclass(frozen=True)
class Generation:
    """What a `Generator` or a `Conversation` gives for a prompt."""

    text: str  # the continuation alone, without a stop string
    tokens: list[int]  # without the end token, but with those that spell a stop string
    finish_reason: FinishReason
    prompt_tokens: int
    warnings: list[str]
    logprobs: list[TokenScore] | None = None  # on request, one for each of `tokens`


@dataclass(frozen=True)
class Perplexity:
    """How well a model predicts a text."""

    loss: float  # nats a token
    perplexity: float
    bits_per_byte: float
    tokens: int
    bytes: int  # of the text in UTF-8, with LF line ends
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class WordVectors:
    """A vector for each word of a text."""

    words: list[str]
    spans: list[tuple[int, int]]  # text[start:end] is the word
    vectors: "Floats"  # [words,E]
    warnings: list[str]


@dataclass(frozen=True)
class Neighbor:
    """A word or a line that is near the one asked about."""

    text: str
    similarity: float  # the cosine
    index: int | None  # among the lines, from 0; None for a word of the vocabulary


@dataclass(frozen=True, eq=False)
class Comparison:
    """One word in N sentences."""

    spans: list[tuple[int, int]]  # where it stands in each
    stages: list[str]  # "static", and for a contextual model "layer 0", "layer 1" and so on
    vectors: "Floats"  # [stages,N,E]
    similarities: "Floats"  # [stages,N,N], the cosines
    warnings: list[str]
