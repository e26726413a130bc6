"""Filling in the letters that a model means but has no token for.

t5-small learnt German with its unknown token in place of every Ä and Ö, and French likewise without œ.
"""

import re
from collections.abc import Callable, Iterable

GAP = "\N{REPLACEMENT CHARACTER}"

# The first row that fits gives the letter. A gap is written _, and words are in lower case.
_LETTERS = {
    "de": (
        ("Ö", r"^_(?:ff|ster|stl|stro|l(?!te[rs])|k[ou]|rt|d|fen|fter|s[eo]|z|nol|res|tz[it]|v|g?$)"),
        ("Ä", r"^_."),
        ("ï", r"[ao]_[vd]"),
    ),
    "fr": (
        ("œ", r"_(?:u|il|so|st|d[ei]|no|cu)|(?<=f)_t"),
        ("ë", r"(?:isra|no|rapha|mich?a)_l|(?:cano|gu)_s?$|citro_n"),
        ("ï", r"[aou]_."),
        ("À", r"^_$"),
        ("Ê", r"^_t[re]"),
        ("Ç", r"^_a$"),
        ("Â", r"^_(?:g|me|ne)"),
        ("Ô", r"^_t"),
    ),
    "ro": (
        ("Ț", r"^_(?:[aă]r|in|es|el|ig|ip)"),
        ("Ă", r"^_(?:st|[lș])"),
        ("Ș", r"^_."),
    ),
}
_WORD = re.compile(rf"(?<![^\W\d_])[^\W\d_]*+(?:{GAP}[^\W\d_]*+)+")


def respelled(text: str, language: str | None, known: Iterable[str], lacks: Callable[[str], object]) -> str:
    """Fill each gap from a `known` text that has the word, or else by the language. Some may stay."""
    words = [word for text in known for word in re.findall(r"[^\W\d_]+", text) if lacks(word)]
    rows = [(letter, context) for letter, context in _LETTERS.get(language or "", ()) if lacks(letter)]

    def filled(match: re.Match[str]) -> str:
        found = match[0]
        for word in words:
            if re.match("".join(GAP if lacks(letter) else letter for letter in word), found):
                return word + found[len(word) :]
        bare = found.lower().replace(GAP, "_")
        letter = next((letter for letter, context in rows if re.search(context, bare)), None)
        if language == "de" and bare.strip("_") and found.isupper():  # any umlaut, among capitals
            return _in_capitals(found) if not bare.startswith("_") else found.replace(GAP, letter or GAP, 1)
        if letter == "œ" and match.start() == 0 == found.index(GAP):
            letter = "Œ"
        return found.replace(GAP, letter, 1) if letter and bare != "_" * (language != "fr") else found

    return _WORD.sub(filled, text)


def _in_capitals(word: str) -> str:
    """Inside a German word, Ä is the commoner by far."""
    word = re.sub(rf"(?<=[KT]){GAP}(?=N[NI]|RP)|(?<=M){GAP}(?=G)|(?<=L){GAP}(?=S[ULCEI])", "Ö", word)
    word = re.sub(
        rf"(?<=H){GAP}(?=[HRC])|(?<=GR){GAP}(?=[SßẞN])|(?<=ST){GAP}(?=R[UE])|(?<=R){GAP}(?=FF)", "Ö", word
    )
    return word.replace(GAP, "Ä")
