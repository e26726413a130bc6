"""How often each check fires on translations by people, and how well lacking letters are filled in."""

import re

from documenting.corpora import lines_of
from harness.markdown import table
from regard.text.checks import find_faults
from regard.text.spelling import GAP, respelled

_SETS = (
    ("newstest2014", "newstest2014/newstest2014", "de"),
    ("Multi30k test2016", "multi30k/test2016", "de"),
    ("Multi30k test2016", "multi30k/test2016", "fr"),
)
_KINDS = {
    "number": "Number",
    "loop": "Loop",
    "short": "Too short",
    "long": "Too long",
    "copy": "Untranslated",
}


def main() -> None:
    rows = []
    for name, stem, language in _SETS:
        pairs = zip(lines_of(f"{stem}.en"), lines_of(f"{stem}.{language}"), strict=True)
        kinds = [{fault.kind for fault in find_faults(*pair, ("en", language))} for pair in pairs]
        fired = {title: str(sum(kind in found for found in kinds)) for kind, title in _KINDS.items()}
        rows.append({"References": f"{name}, en-{language}", "Lines": f"{len(kinds):,}", **fired})
    words = re.findall(r"\w*[ÄÖ]\w*", "\n".join(lines_of("newstest2014/newstest2014.de")))
    right = sum(respelled(re.sub("[ÄÖ]", GAP, word), "de", (), "ÄÖ".count) == word for word in words)
    spelt = f"Of the {len(words)} words with Ä or Ö in newstest2014, {right} get the right letter back."
    print("## Lines on which a check fires", table(rows), spelt, sep="\n\n")
