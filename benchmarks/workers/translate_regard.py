"""Translation with regard."""

import regard
from workers.job import run_calls


class Worker:
    def __init__(self, model: str, beams: int, **options) -> None:
        self._translator, self._beams = regard.Translator(model, **options), beams

    def translate(self, lines: list[str]) -> list[str]:
        return [result.text for result in self._translator.translate(lines, beams=self._beams, raw=True)]


if __name__ == "__main__":
    run_calls(Worker)
