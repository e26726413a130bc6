"""The result of a line that went to the model as it was. Losses are reported, and never repaired."""

import unicodedata
from collections.abc import Iterator, Sequence

from regard.search import Hypothesis, Request
from regard.spec import Tokenizer
from regard.tasks.assembly import about
from regard.tasks.results import Alternative, Translated, Translation
from regard.text.content import content_of


def raw_result(
    tokenizer: Tokenizer, source: str, request: Request | None, found: Sequence[Hypothesis]
) -> Translated:
    """Without a request, the line was blank."""
    alternatives = [Alternative(tokenizer.decode(each.tokens), each.score) for each in found]
    best, *_ = alternatives = alternatives or [Alternative(source, 0.0)]
    losses = _losses(tokenizer, source, request, found[0], best.text) if request else ()
    warnings = [about(source, loss) for loss in losses]
    return Translated(content_of([best.text]), Translation(best.text, best.score, warnings, alternatives))


def _losses(
    tokenizer: Tokenizer, source: str, request: Request, best: Hypothesis, output: str
) -> Iterator[str]:
    if tokenizer.unknown_id in request.source:
        stretches = ", ".join(map(repr, dict.fromkeys(tokenizer.unknown_text(source))))
        yield f"the model cannot read {stretches[:80] or 'part of it'}, so that may be missing"
    elif tokenizer.unknown_id in best.tokens:
        yield "the model could not spell part of the translation, so that is missing"
    # Tokenizers fold superscripts and fractions into plain digits, so 10⁶ becomes 106.
    if folded := {c for c in set(source) - set(output) if unicodedata.category(c) == "No"}:
        yield f"{' '.join(sorted(folded))} did not come through, so a number may be wrong"
    if not best.complete:
        yield f"the translation was cut at {request.max_tokens} tokens, and may repeat itself"
    if not output:
        yield "the model gave nothing"
