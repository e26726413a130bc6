"""The unit that every format hands to the translator."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Segment:
    """Text to translate, and what to write around its translation."""

    text: str  # may be empty
    line: int  # where it starts, from 1
    prefix: str = ""
    suffix: str = ""

    def render(self, translation: str) -> str:
        """Everything to write for this segment. Given `text` itself, that is the source unchanged."""
        # A line feed from the model would shift every later line.
        return self.prefix + translation.replace("\n", " ") + self.suffix
