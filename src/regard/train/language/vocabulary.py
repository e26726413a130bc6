"""Vocabularies of bytes, characters or subwords. Each covers all text, and restores it exactly."""

from collections import Counter
from collections.abc import Iterable

import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

KINDS = ("bytes", "characters", "subwords")
SEPARATOR, SEPARATOR_ID = "<|endoftext|>", 0
SMALLEST_SIZE = 1 + 256
MOST_CHARACTERS = 20_000  # outside ASCII
_FEWEST_USES = 20  # of a subword: a model could not learn a rarer one, so a short text gets fewer

# No piece crosses these bounds, so none can spell the separator. They are near GPT-2's, but marks stay with
# their letters, for Indic scripts, and the limit of 48 keeps merging linear in scripts without spaces.
_WORD = r" ?[\p{L}\p{M}]{1,48}| ?\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]{1,48}|\s{1,48}(?!\S)|\s"


def learn_vocabulary(kind: str, texts: Iterable[str], size: int) -> tokenizers.Tokenizer:
    """`size` is the most that a vocabulary of subwords may have."""
    if kind == "characters":
        return _of_characters(texts)
    tokenizer = tokenizers.Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    words = pre_tokenizers.Split(tokenizers.Regex(_WORD), "isolated")
    tokenizer.pre_tokenizer = as_bytes if kind == "bytes" else pre_tokenizers.Sequence([words, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=_FEWEST_USES,
        special_tokens=[SEPARATOR],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(() if kind == "bytes" else texts, trainer)
    return tokenizer


def _of_characters(texts: Iterable[str]) -> tokenizers.Tokenizer:
    """All of ASCII, and the text's other characters. Any that is left out is written as its bytes."""
    counts = Counter[str]()
    for text in texts:
        counts.update("" if text.isascii() else text)
    others = [character for character, _ in counts.most_common() if not character.isascii()]
    tokens = [SEPARATOR, *map(chr, range(128)), *(f"<0x{byte:02X}>" for byte in range(128, 256))]
    tokens += sorted(others[:MOST_CHARACTERS])
    ids = {token: number for number, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(models.BPE(ids, [], byte_fallback=True))
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens([SEPARATOR])
    return tokenizer
