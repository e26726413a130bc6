"""Whole runs of the commands, as a user makes them, and their scores."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from sacrebleu import corpus_bleu
from sacremoses import MosesPunctNormalizer, MosesTokenizer

from harness.commands import BUILD, output_of, progress
from harness.markdown import table
from training.plot import Curve, plot_bleu

_LANGUAGES = ("--from", "en", "--to", "de")
_FINE_TUNING_MINUTES = 6


def scratch_table(data: Path, preset: str, lengths: list[int]) -> str:
    rows, curves = [], []
    for minutes in lengths:
        model = BUILD / f"{preset}-{minutes}"
        valid = ("--valid", data / "val.en", data / "val.de")
        seconds, log = _train(data, model, minutes, "--preset", preset, *valid)
        output = _translate(data / "test2016.en", model, model / "test2016.de")
        scores = _score(output, data / "test2016.de")
        last = [event for event in log if event["event"] == "train"][-1]
        rows.append(
            {
                "--minutes": str(minutes),
                "Took": f"{seconds:,.0f} s",
                "Epochs": f"{last['epoch']:.1f}",
                "Tokens/s": f"{last['tokens_per_second']:,}",
                "BLEU": f"{scores['bleu']:.1f}",
                "chrF": f"{scores['chrf']:.1f}",
                "BLEU, lowercased and tokenised": f"{_bleu_of_papers(output, data / 'tok/test2016.de'):.1f}",
            }
        )
        points = [(e["seconds"], e["scores"]["bleu"]) for e in log if e["event"] == "valid"]
        curves.append(Curve(f"--minutes {minutes}", points, (seconds, scores["bleu"])))
    plot_bleu(curves, BUILD / "bleu.svg")
    return table(rows, text_columns=0)


def fine_tuning_table(data: Path) -> str:
    name, model = "google-t5/t5-small", BUILD / "medical"
    seconds, log = _train(data, model, _FINE_TUNING_MINUTES, "--init", name)
    before = _translate(data / "test.en", name, model / "before.de")
    after = _translate(data / "test.en", model, model / "after.de")
    rows = []
    for label, output in (("Before", before), (f"After {seconds:.0f} s", after)):
        scores = _score(output, data / "test.de")
        rows.append({"t5-small": label, "BLEU": f"{scores['bleu']:.1f}", "chrF": f"{scores['chrf']:.1f}"})
    verdict = _regard("score", after, "--ref", data / "test.de", "--against", before)
    return f"{table(rows)}\n\n{log[-1]['epoch']:.1f} epochs.\n\n```\n{verdict}```"


def _train(data: Path, model: Path, minutes: int, *options: str | Path) -> tuple[float, list[dict[str, Any]]]:
    """The seconds from launch to exit, and the log."""
    progress(f"Training {model.name} for {minutes} minutes")
    corpus, start = ("--data", data / "train.en", data / "train.de"), time.monotonic()
    _regard(
        "train", "translation", *corpus, *_LANGUAGES, *options,
        "--minutes", str(minutes), "--out", model, "--overwrite",
    )  # fmt: skip
    return time.monotonic() - start, [*map(json.loads, _lines(model / "training" / "log.jsonl"))]


def _translate(source: Path, model: str | Path, output: Path) -> Path:
    _regard("translate", source, "--lines", *_LANGUAGES, "-m", model, "-o", output)
    return output


def _score(output: Path, reference: Path) -> dict[str, Any]:
    return json.loads(_regard("score", output, "--ref", reference, "--json"))


def _bleu_of_papers(output: Path, reference: Path) -> float:
    """The output is treated as the reference was: lower case, and Moses's punctuation and tokens."""
    normalizer, tokenizer = MosesPunctNormalizer("de"), MosesTokenizer("de")
    lines = [
        tokenizer.tokenize(normalizer.normalize(line.lower()), return_str=True) for line in _lines(output)
    ]
    return corpus_bleu(lines, [_lines(reference)], tokenize="none", force=True).score


def _regard(*arguments: str | Path) -> str:
    return output_of(sys.executable, "-m", "regard", *arguments)


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
