"""What OpenAI's replies hold."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from regard.serve.libre.fields import Warnings

Finish = Literal["stop", "length"]


class Model(TypedDict):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class Models(TypedDict):
    object: Literal["list"]
    data: list[Model]


class InputUsage(TypedDict):
    prompt_tokens: int
    total_tokens: int


class Usage(InputUsage):
    completion_tokens: int


class TextLogprobs(TypedDict):
    tokens: list[str]
    token_logprobs: list[float]
    top_logprobs: list[dict[str, float]]
    text_offset: list[int]


class TextChoice(TypedDict):
    index: int
    text: str
    logprobs: TextLogprobs | None
    finish_reason: Finish | None


class Scored(TypedDict):
    token: str
    logprob: float
    bytes: list[int]


class Chosen(Scored):
    top_logprobs: list[Scored]


class ChatLogprobs(TypedDict):
    content: list[Chosen]


class Said(TypedDict):
    role: NotRequired[Literal["assistant"]]
    content: str


class ChatChoice(TypedDict):
    index: int
    message: Said
    logprobs: ChatLogprobs | None
    finish_reason: Finish | None


class ChatDelta(TypedDict):
    index: int
    delta: Said
    logprobs: ChatLogprobs | None
    finish_reason: Finish | None


class _Written(TypedDict):
    id: str
    created: int
    model: str
    usage: Usage
    warnings: NotRequired[Warnings]


class Completion(_Written):
    object: Literal["text_completion"]
    choices: list[TextChoice]


class ChatCompletion(_Written):
    object: Literal["chat.completion"]
    choices: list[ChatChoice]


class Embedding(TypedDict):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class Embeddings(TypedDict):
    object: Literal["list"]
    model: str
    data: list[Embedding]
    usage: InputUsage
    warnings: NotRequired[Warnings]
