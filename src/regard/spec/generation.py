"""The search settings that a checkpoint asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from regard.errors import RegardError
from regard.spec.fields import Fields, is_whole
from regard.spec.settings import Settings

# Settings that change the result in transformers but not here, each with the value that does nothing.
_NOT_APPLIED: dict[str, object] = {
    "do_sample": False,
    "repetition_penalty": 1,
    "encoder_repetition_penalty": 1,
    "encoder_no_repeat_ngram_size": 0,
    "num_beam_groups": 1,
    "diversity_penalty": 0,
    "penalty_alpha": 0,
    "guidance_scale": 1,
    "exponential_decay_length_penalty": None,
    "begin_suppress_tokens": None,
    "sequence_bias": None,
    "force_words_ids": None,
    "forced_decoder_ids": None,
    "stop_strings": None,
    "watermarking_config": None,
}


@dataclass(frozen=True, kw_only=True)
class GenerationSettings:
    """Lengths count new tokens, so not the start token. Stored models hold these fields by name."""

    start_token: int
    end_tokens: tuple[int, ...]
    forced_first: int | None = None
    forced_last: int | None = None  # forced at the length limit
    banned: tuple[tuple[int, ...], ...] = ()  # sequences that may not be completed
    min_tokens: int = 0
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    no_repeat_ngram: int = 0
    renormalize: bool = False
    ignored: tuple[str, ...] = ()  # what a published checkpoint asks for, and search does not do

    def __post_init__(self) -> None:
        check = Fields(self)
        check.whole("start_token", least=0)
        for name in ("forced_first", "forced_last"):
            check.whole(name, least=0, optional=True)
        for name in ("min_tokens", "no_repeat_ngram"):
            check.whole(name, least=0, most=2**31 - 1)
        check.number("length_penalty", -100, 100)
        check.flags("renormalize")
        if self.early_stopping != "never":
            check.typed("early_stopping", bool, 'true, false or "never"')
        if not _are_tokens(self.end_tokens):
            raise check.invalid("end_tokens", "a list of one or more token ids")
        if not isinstance(self.banned, list | tuple) or not all(map(_are_tokens, self.banned)):
            raise check.invalid("banned", "a list of lists of token ids")
        if not isinstance(self.ignored, list | tuple) or not all(isinstance(n, str) for n in self.ignored):
            raise check.invalid("ignored", "a list of names")
        check.set("end_tokens", tuple(map(int, self.end_tokens)))
        check.set("banned", tuple(tuple(map(int, ids)) for ids in self.banned))
        check.set("ignored", tuple(self.ignored))

    def require_below(self, vocab_size: int) -> None:
        single = (self.start_token, self.forced_first or 0, self.forced_last or 0)
        if (largest := max(*single, *self.end_tokens, *map(max, self.banned))) >= vocab_size:
            raise RegardError(f"it names the token {largest}, but the model has only {vocab_size}")


def _are_tokens(ids: object) -> bool:
    return isinstance(ids, list | tuple) and bool(ids) and all(is_whole(n) and n >= 0 for n in ids)


def read_generation(layers: Sequence[Settings], vocab_size: int) -> GenerationSettings:
    """Each setting comes from the first of `layers` that has it."""

    def holder(key: str) -> Settings:
        return next((layer for layer in layers if key in layer), layers[-1])

    def count(key: str) -> int | None:
        return holder(key).integer(key, least=0, most=2**31 - 1) if key in holder(key) else None

    def checked(key: str, ids: Any) -> tuple[int, ...]:
        ids = ids if isinstance(ids, list) else [ids]
        if not ids or not all(type(token) is int and 0 <= token < vocab_size for token in ids):
            raise holder(key).invalid(key, f"token ids below the vocabulary's size, {vocab_size}")
        return tuple(ids)

    def tokens(key: str) -> tuple[int, ...]:
        return checked(key, holder(key).get(key))

    def forced(key: str) -> int | None:
        return min(tokens(key)) if key in holder(key) else None

    def sequences(key: str) -> list[tuple[int, ...]]:
        return [checked(key, ids) for ids in holder(key).items(key)]

    end_tokens = tokens("eos_token_id")
    # As in transformers, a bad word cannot take away the end token.
    bad_words = [ids for ids in sequences("bad_words_ids") if len(ids) > 1 or ids[0] not in end_tokens]
    min_tokens = count("min_new_tokens")
    if min_tokens is None:
        min_tokens = (count("min_length") or 1) - 1
    return GenerationSettings(
        start_token=tokens("decoder_start_token_id")[0],
        end_tokens=end_tokens,
        forced_first=forced("forced_bos_token_id"),
        forced_last=forced("forced_eos_token_id"),
        banned=tuple(dict.fromkeys(bad_words + sequences("suppress_tokens"))),
        min_tokens=min_tokens,
        length_penalty=holder("length_penalty").number("length_penalty", 1.0, least=-100, most=100),
        early_stopping=_early_stopping(holder("early_stopping")),
        no_repeat_ngram=count("no_repeat_ngram_size") or 0,
        renormalize=holder("renormalize_logits").flag("renormalize_logits", False),
        ignored=tuple(
            key for key, neutral in _NOT_APPLIED.items() if holder(key).get(key) not in (None, [], neutral)
        ),
    )


def publish_generation(settings: GenerationSettings) -> dict[str, Any]:
    """What `read_generation` reads, under transformers' names."""
    ends = settings.end_tokens
    suppressed = [(token,) for token in ends if (token,) in settings.banned]
    values = {
        "decoder_start_token_id": settings.start_token,
        "eos_token_id": ends if ends[1:] else ends[0],
        "forced_bos_token_id": settings.forced_first,
        "forced_eos_token_id": settings.forced_last,
        "bad_words_ids": [ids for ids in settings.banned if ids not in suppressed] or None,
        "suppress_tokens": [token for (token,) in suppressed] or None,
        "min_length": settings.min_tokens + 1 if settings.min_tokens else 0,
        "length_penalty": settings.length_penalty,
        "early_stopping": settings.early_stopping,
        "no_repeat_ngram_size": settings.no_repeat_ngram,
        "renormalize_logits": settings.renormalize,
    }
    return {key: value for key, value in values.items() if value is not None}


def _early_stopping(settings: Settings) -> bool | Literal["never"]:
    return "never" if settings.get("early_stopping") == "never" else settings.flag("early_stopping", False)
