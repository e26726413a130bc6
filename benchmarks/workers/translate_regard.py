"""Translation with regard, at its default batch size."""

import regard
from workers.job import run_job


def load(model: str, source: str, target: str, precision: str, threads: int, beams: int):
    translator = regard.Translator(model, source=source, target=target, precision=precision, threads=threads)

    def translate(lines: list[str]) -> list[str]:
        return [result.text for result in translator.translate(lines, beams=beams, raw=True)]

    return translate


if __name__ == "__main__":
    run_job(load)
