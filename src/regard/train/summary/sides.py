"""Which of a record's fields are the document and its summary."""

from collections.abc import Sequence

from regard.train.data.readers.sides import Sides

# In order of preference. An abstract is the summary of an article, and the document of a title.
_DOCUMENTS = (
    "document",
    "article",
    "dialogue",
    "text",
    "source",
    "src",
    "input",
    "content",
    "body",
    "abstract",
)
_SUMMARIES = ("summary", "summaries", "highlights", "target", "targets", "tgt", "output", "tldr", "abstract")


class SummarySides(Sides):
    takes_lists = True

    def find(self, names: Sequence[str], place: str) -> tuple[int | None, int | None]:
        return self._named(names).find(names, place)

    def count_in(self, names: Sequence[str]) -> int:
        return self._named(names).count_in(names)

    def _named(self, names: Sequence[str]) -> Sides:
        present = {name.strip().casefold() for name in names}
        document = next((name for name in _DOCUMENTS if name in present), self.source)
        summary = next((name for name in _SUMMARIES if name in present - {document}), self.target)
        return Sides(self.source, self.target, self.fields or (document, summary))
