"""Mending the spaces and stops that a model or its tokenizer gets wrong out of habit."""

import re

from regard.text.sentences import split_sentences

# Tokenizers take the start of 'make' or 'save' for the end of "I'm" or "it's".
_JOINED_QUOTE = re.compile(r"(?<=[\w,:;.!?)])(?='(?:m|s|ve|re)\w(?:[^']|\b'\b)*+(?<=\S)'(?!\w))")
_SIGNED_WORD = re.compile(r"(?<= )[.!?]\w+")  # ".NET", "!important"
_ENDED = re.compile(r"[.!?…‼⁇。！？｡؟۔।॥։።]\W{0,4}$")
_WITHOUT_STOPS = ("lo", "th")


def respaced(source: str, translation: str) -> str:
    """With the spaces that a tokenizer's clean-up took from before a word."""
    for word in _SIGNED_WORD.findall(source):
        translation = re.sub(rf"(?<=[^\W\d]|,)(?={re.escape(word)}\b)", " ", translation)
    return _JOINED_QUOTE.sub(" ", translation)


def without_added_stop(source: str, translation: str, languages: tuple[str | None, str | None]) -> str:
    """Models make a sentence of a label or a clause. The stop of an abbreviation stays."""
    pause = source[-1] if source.endswith((",", ";", ":")) else ""
    source, stopped = source.removesuffix(pause), translation.removesuffix(pause)
    bare = stopped[:-1].rstrip()
    if not stopped.endswith((".", "。")) or not bare or bare.endswith("."):
        return translation
    if _ENDED.search(source) or languages[0] in _WITHOUT_STOPS:
        return translation
    # A name would start a new sentence here, as it would not after "Nr.".
    ends_sentence = split_sentences(f"{stopped} Smith", languages[1])[-1][0] > len(stopped)
    return bare + pause if ends_sentence or bare.split()[-1:] == source.split()[-1:] else translation
